"""Estimate a scale of twelve items from about four answers, with an interval."""

import numpy as np

import askless

rng = np.random.default_rng(0)
answers = (rng.normal(3, 1, size=(1500, 1)) + rng.normal(0, 0.8, size=(1500, 12))).round().clip(1, 5)
score = answers.sum(axis=1)

model = askless.AcquisitionRegressor(mean_cost=4, max_cost=6, coverage=0.9).fit(answers[:1000], score[:1000])
print(model.simulate(answers[1000:], score[1000:]))
print(model.acquire(lambda item: answers[-1, int(item.removeprefix("x"))]).interval, score[-1])
model.save("scale.askless")
