"""The same rows under different losses, model classes and optimizers."""

from pathlib import Path

import leastloss as ll

HERE = Path(__file__).parent
holidays, points, restaurant = (
    HERE / f"{name}.csv" for name in ("holidays", "seven_points", "restaurant")
)

print("# The loss decides which single number is best: median, mean or midrange.")
for loss in ("absolute", "squared", "worst_case"):
    print(f"{loss:11}", ll.fit(holidays, "Y", ll.Constant(), loss=loss).describe()["prediction"])

print("\n# It also decides which line is best.")
for loss in ("absolute", "squared", "worst_case"):
    line = ll.fit(points, "Y", ll.Linear(), loss=loss)
    described = line.describe()
    print(f"{loss:11} {described['intercept']:.4f} + {described['coefficients']['X']:.4f} X")
print("Flags at X = 2.9 and 5.0:", line.flags({"X": [2.9, 5.0]}).tolist())

print("\n# Gradient descent finds the line of squared loss, unless its steps are too long.")
for rate in (0.1, 1.1):
    optimizer = ll.Gradient(learning_rate=rate)
    proof = ll.fit(points, "Y", ll.Linear(), optimizer=optimizer).certificate
    print(f"rate {rate}: loss {proof.loss:.3f}, optimal: {proof.optimal}")

print("\n# ID3 asks first about the column with the most information.")
id3 = ll.fit(restaurant, "WillWait", ll.Tree(max_depth=None, splits="multiway"), optimizer="greedy")
print({column: round(bits, 3) for column, bits in id3.gains(restaurant).items()})
print(id3)

print("\n# Exact search finds the smallest tree with no error, and proves it.")
print(ll.fit(restaurant, "WillWait", ll.Tree(max_depth=None), optimizer="exact"))

print("\n# A lookup makes no training error either, and has learned nothing.")
print("training:", ll.fit(restaurant, "WillWait", ll.Lookup()).certificate.loss)
print("held out:", ll.cross_validate(restaurant, "WillWait", ll.Lookup(), folds=3).loss)
