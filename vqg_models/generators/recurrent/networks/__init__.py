"""The networks, one short file each."""

from vqg_models.generators.recurrent.networks.grnn import GRNN
from vqg_models.generators.recurrent.networks.grounded import Grounded
from vqg_models.generators.recurrent.networks.mdn import MDN
from vqg_models.generators.recurrent.networks.vae import VAE

NETWORKS = {"vae": VAE, "mdn": MDN, "grnn": GRNN, "grounded": Grounded}
