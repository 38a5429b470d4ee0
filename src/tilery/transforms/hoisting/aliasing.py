from tilery.transforms.aliasing import *  # noqa: F403
