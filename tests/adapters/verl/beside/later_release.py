"""As a plugin, makes a release in which one function is gone and another has other arguments."""

from verl.trainer.ppo import core_algos, ray_trainer

del ray_trainer.apply_kl_penalty
core_algos.compute_entropy_loss = lambda data: data
