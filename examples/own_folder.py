"""Learns a folder of pictures, in a run that resumes when it is started again."""

import argparse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--minutes", type=float, default=30)
arguments = parser.parse_args()
folder, minutes = arguments.folder, arguments.minutes

# --8<-- [start:train]
import keras_calgan as kc

model = kc.runs.train(folder, "run", kc.runs.Settings(image_size=32), minutes=minutes)
kc.plots.image_grid(model.sample(64, seed=0)).savefig("grid.png")
# --8<-- [end:train]
