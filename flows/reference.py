"""Writes docs/configuration.md from the schema: `make docs`."""

import json
from itertools import groupby

from vqg.flows.config import PRESETS, Config, all_settings

INTRODUCTION = """\
# Configuration

<!-- Written by `make docs` from the settings' declarations. Edit those, not this page. -->

A run takes a preset or a YAML file, then any `key=value` overrides. An unknown key is an error that names the
nearest one. The resolved settings are saved as `runs/ID/config.yaml` in the workspace, and `vqg run` accepts that file.

```sh
vqg run creativity train.hidden=256 generate.samplers=N1-100,U5-50 'seeds=[0,1,2]'
```

A file may build on a preset. Its relative paths start from its own folder. Settings under `on_cpu` are defaults for
a machine without a GPU.

```yaml
preset: best
data: {path: questions.csv}
train: {epochs: 10}
```

| Variable | Meaning |
|---|---|
| `VQG_WORKSPACE` | The workspace, when `--workspace` is not given. Default: `./workspace` |
| `PREFECT_API_URL`, `MLFLOW_TRACKING_URI` | A team's own servers: see [operations](operations.md) |
| `VQG_API_KEY` | The key for a chat model's [server](servers.md) |
| `VQG_SERVER`, `VQG_JUDGE_SERVER` | A chat model's servers, in [serving](chat.md#exporting-and-serving) alone |
| `HF_HOME` | The Hugging Face cache, where backbones' weights go |
"""


def reference() -> str:
    lines = [INTRODUCTION, "## Presets"]
    for name, path in PRESETS.items():
        lines += ["", f"`{name}`", "", "```yaml", path.read_text(encoding="utf-8").strip(), "```"]
    for section, settings in groupby(all_settings(Config()), lambda setting: setting[0].rpartition(".")[0]):
        lines += ["", f"## {section or 'The run'}", ""]
        if section == "place":
            lines += [
                f"The second backbone, for `place-joint`. It takes the keys of `features`, "
                f"and its default is `{Config().place.backbone}`."
            ]
            continue
        if section == "train":
            lines += ["A setting left `null` keeps each model's own value, which [models](models.md) lists.", ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{key}` | `{value if isinstance(value, str) else json.dumps(value)}` | {declared.description} |"
            for key, declared, value in settings
        ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
