# A small VAE on drawn scenes: the whole pipeline with no dataset to download.
models: [vae]
data: {scenes: 700, vqa_val_share: 0.1, vqa_test_share: 0.1}
train: {hidden: 96, batch_size: 32, epochs: 14, learning_rate: 0.004, kl_warmup: 4, free_bits: 1.0, patience: 3}
score: {grounding: false}
