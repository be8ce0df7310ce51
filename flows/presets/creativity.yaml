# Jain, Zhang and Schwing (CVPR 2017): the VAE on the plain ELBO, under six ways of sampling z.
models: [vae]
features: {backbone: vgg16, layer: fc6}
train: {track_samplers: true}
