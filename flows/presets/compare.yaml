# Every model on one split and one set of features. place-joint joins them when place.weights names a file.
models:
  - vae
  - mdn-joint
  - mdn-hadamard
  - mdn-addition
  - mdn-attention
  - mdn-joint-no-triplet
  - mdn-joint-random
  - image-only
  - caption-only
  - diff-image
  - tag-hadamard
  - grnn
  - retrieval
  - best
features: {backbone: vgg16, layer: fc7}
