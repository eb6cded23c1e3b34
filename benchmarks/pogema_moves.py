"""Robot moves a second in pogema. It pins an old NumPy and pydantic, so warehouse.py runs this in its own environment.

Only its steps are timed: the actions are drawn beforehand, so it pays nothing for planning, and a robot that walks into
a wall still counts as having moved.
"""

import sys
import time
from pathlib import Path

import numpy as np
from pogema import GridConfig, pogema_v0

ROBOTS, STEPS = 32, 3000

blocked = [[int(cell != ".") for cell in row] for row in Path(sys.argv[1]).read_text().splitlines()[4:]]
config = GridConfig(
    map=blocked, num_agents=ROBOTS, on_target="restart", max_episode_steps=STEPS + 1, obs_radius=1, seed=0
)
env = pogema_v0(config)
env.reset()
actions = np.random.default_rng(0).integers(1, 5, (STEPS, ROBOTS)).tolist()
started = time.perf_counter()
for step in actions:
    env.step(step)
print(ROBOTS * STEPS / (time.perf_counter() - started))
