"""The networks, one short file each."""

from vqg_models.networks.grnn import GRNN
from vqg_models.networks.grounded import Grounded
from vqg_models.networks.mdn import MDN
from vqg_models.networks.vae import VAE

NETWORKS = {"vae": VAE, "mdn": MDN, "grnn": GRNN, "grounded": Grounded}
