# Every model on one split and one set of features. place-joint needs place.weights, and must be added to the list.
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
