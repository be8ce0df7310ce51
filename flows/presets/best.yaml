# The model to use on your own photographs.
models: [best]
features: {backbone: clip, layer: pooled+mean}
