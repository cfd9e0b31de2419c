"""Goes from a CSV file to a scored synthetic one."""

# --8<-- [start:data]
from sklearn.datasets import load_breast_cancer

import keras_calgan as kc

table = load_breast_cancer(as_frame=True).frame
table["diagnosis"] = table.pop("target").map({0: "malignant", 1: "benign"})
unseen = table.sample(frac=0.2, random_state=0)
table.drop(unseen.index).to_csv("tumours.csv", index=False)
unseen.to_csv("unseen.csv", index=False)
# --8<-- [end:data]

# --8<-- [start:train]
real = kc.data.read_table("tumours.csv")
model = kc.CalibratedGAN(seed=0)
model.compile(divergence="rkl")
model.fit(real)

rows = model.sample(2000, seed=0)
rows.to_csv("synthetic.csv", index=False)
print(kc.evaluation.evaluate(rows, real, held_out="unseen.csv", target="diagnosis"))
kc.plots.table(rows, real).savefig("columns.png")
# --8<-- [end:train]
