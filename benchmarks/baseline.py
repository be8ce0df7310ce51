"""What a competent person writes first, in eager PyTorch. It imports nothing from the product."""

import copy
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image, ImageCms
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

PAD, END, START, SPECIALS = 0, 1, 3, 7


def open_picture(path: Path) -> Image.Image:
    """In sRGB, so that both sides see the same colours."""
    picture = Image.open(path)
    if embedded := picture.info.get("icc_profile"):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
        if "sRGB" not in ImageCms.getProfileDescription(profile) and picture.mode == "RGB":
            ImageCms.profileToProfile(picture, profile, ImageCms.createProfile("sRGB"), inPlace=True)
    return picture.convert("RGB")


class Backbone(nn.Module):
    """VGG-16's fc6, or a vision transformer's class token and mean patch."""

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__()
        self.is_vgg = name.startswith("vgg")
        size = {} if self.is_vgg else {"img_size": 224}
        self.net: Any = timm.create_model(
            name, pretrained=True, num_classes=0, pretrained_cfg_overlay={"file": str(weights)}, **size
        )
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        last = self.net.forward_features(images)
        return (
            self.net.pre_logits.fc1(last).relu().flatten(1)
            if self.is_vgg
            else torch.cat([last[:, 0], last[:, 1:].mean(1)], 1)
        )

    def batches(self, paths: Sequence[Path]) -> Iterator[Tensor]:
        mean, std = (torch.tensor(self.net.pretrained_cfg[name]) for name in ("mean", "std"))
        for start in range(0, len(paths), 32):
            pictures = [
                open_picture(path).resize((224, 224), Image.Resampling.BILINEAR) for path in paths[start : start + 32]
            ]
            yield ((torch.from_numpy(np.array(pictures)) / 255 - mean) / std).permute(0, 3, 1, 2).contiguous()

    @torch.no_grad()
    def features(self, paths: Sequence[Path], device: torch.device) -> np.ndarray:
        return np.concatenate([self(batch.to(device)).cpu().numpy() for batch in self.batches(paths)])


class Pictures(Dataset[Tensor]):
    def __init__(self, paths: Sequence[Path], mean: Sequence[float], std: Sequence[float]) -> None:
        self.paths = paths
        self.transform = transforms.Compose(
            [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(mean, std)]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        return self.transform(open_picture(self.paths[index]))


class LoadedBackbone:
    """For a GPU: a DataLoader whose workers stay from one pass to the next, and a copy of the backbone in fp16."""

    def __init__(self, backbone: Backbone, paths: Sequence[Path], workers: int, device: torch.device) -> None:
        self.device, self.backbone = device, copy.deepcopy(backbone).to(device).half()
        self.backbone.to(memory_format=torch.channels_last)
        pictures = Pictures(paths, backbone.net.pretrained_cfg["mean"], backbone.net.pretrained_cfg["std"])
        self.loader = DataLoader(
            pictures, batch_size=128, num_workers=workers, pin_memory=device.type == "cuda", persistent_workers=True
        )

    @torch.no_grad()
    def features(self) -> np.ndarray:
        vectors = [self.backbone(batch.to(self.device, non_blocking=True).half()) for batch in self.loader]
        return torch.cat(vectors).cpu().numpy()


class VAE(nn.Module):
    def __init__(self, words: int, features: int = 4096, hidden: int = 512, latent: int = 20) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(0.5), nn.Linear(features, hidden), nn.LayerNorm(hidden))
        self.encoder_words, self.decoder_words = nn.Embedding(words, hidden), nn.Embedding(words, hidden)
        self.encoder, self.decoder = (
            nn.LSTM(hidden, hidden, batch_first=True),
            nn.LSTM(hidden, hidden, batch_first=True),
        )
        self.mean, self.log_variance = nn.Linear(hidden, latent), nn.Linear(hidden, latent)
        self.from_latent, self.output = nn.Linear(latent, hidden), nn.Linear(hidden, words)

    def forward(self, images: Tensor, questions: list[Tensor]) -> tuple[Tensor, int]:
        """The summed negative ELBO, and the number of tokens. Each question runs from START to END."""
        words = pad_sequence(questions, batch_first=True).to(images.device)
        lengths = torch.tensor([len(question) - 1 for question in questions])
        image = self.project(images)[:, None]
        states, _ = self.encoder(torch.cat([image, self.encoder_words(words[:, 1:-1])], 1))
        last = states[torch.arange(len(words)), lengths - 1]
        mean, log_variance = self.mean(last), self.log_variance(last)
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        states, _ = self.decoder(torch.cat([image, self.from_latent(z)[:, None], self.decoder_words(words[:, :-1])], 1))
        logits = self.output(states[:, 2:]).flatten(0, 1)
        likelihood = nn.functional.cross_entropy(logits, words[:, 1:].flatten(), ignore_index=PAD, reduction="sum")
        return likelihood + (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2, int(lengths.sum())

    @torch.no_grad()
    def generate(self, image: Tensor, z: Tensor, steps: int) -> list[list[int]]:
        """Greedy, for one image's latents in one batch, until all have ended."""
        _, state = self.decoder(torch.stack([self.project(image).expand(len(z), -1), self.from_latent(z)], 1))
        word, written = torch.full((len(z),), START, device=z.device), []
        ended = torch.zeros(len(z), dtype=torch.bool, device=z.device)
        for step in range(steps):
            hidden, state = self.decoder(self.decoder_words(word)[:, None], state)
            logits = self.output(hidden[:, 0])
            logits[:, PAD] = logits[:, END + (step > 0) : SPECIALS] = -torch.inf
            word = logits.argmax(1)
            written.append(word.masked_fill(ended, PAD))
            ended |= word == END
            if ended.all():
                break
        return [[word for word in row if word != PAD] for row in torch.stack(written, 1).tolist()]


def train(model: VAE, optimizer: torch.optim.Optimizer, images: Tensor, questions: list[Tensor], order: Tensor) -> None:
    model.train()
    for rows in order.split(128):
        loss, tokens = model(images[rows], [questions[row] for row in rows])
        optimizer.zero_grad()
        (loss / tokens).backward()
        optimizer.step()


@torch.no_grad()
def validation_loss(model: VAE, images: Tensor, questions: list[Tensor]) -> float:
    model.eval()
    parts = [
        model(images[start : start + 128], questions[start : start + 128]) for start in range(0, len(questions), 128)
    ]
    return sum(loss.item() for loss, _ in parts) / sum(tokens for _, tokens in parts)


def score_columns(meteor: Any, samples: list[list[str]], references: list[list[str]]) -> list[list[float]]:
    """pycocoevalcap once for each column of tokenized samples: BLEU-1 to 4, METEOR, ROUGE-L and CIDEr."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    theirs, columns = dict(enumerate(references)), []
    for column in zip(*samples, strict=True):
        ours = {image: [text] for image, text in enumerate(column)}
        bleu = Bleu(4).compute_score(theirs, ours, verbose=0)[0]
        columns.append([*bleu, *(metric.compute_score(theirs, ours)[0] for metric in (meteor, Rouge(), Cider()))])
    return columns
