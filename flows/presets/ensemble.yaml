# vlm and best, each alone and proposing together.
preset: vlm
models: [ensemble, vlm, best]
features: {backbone: clip, layer: pooled+mean}
