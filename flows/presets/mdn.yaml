# Patro, Kumar, Kurmi and Namboodiri (EMNLP 2018), beside the retrieval baseline.
models: [mdn-joint, retrieval]
features: {backbone: vgg19, layer: fc7}
