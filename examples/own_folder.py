"""Learns the pictures in the folder "photos", in a run that resumes when it is started again."""

# --8<-- [start:train]
import keras_calgan as kc

model = kc.runs.train("photos", "run", kc.runs.Settings(image_size=64), minutes=30)
kc.plots.image_grid(model.sample(64, seed=0)).savefig("grid.png")
# --8<-- [end:train]
