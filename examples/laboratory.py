"""Find nine malignant biopsies in ten with two rounds of measurements, and print a rule to sign."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import askless

X, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
X = X.filter(like="worst")
y = is_benign.map({0: "malignant", 1: "benign"}).rename("diagnosis")
X_past, X_test, y_past, y_test = train_test_split(X, y, random_state=0)

model = askless.AcquisitionClassifier(positive="malignant", sensitivity=0.9, max_rounds=2, mean_cost=3)
run = model.fit(X_past, y_past).simulate(X_test, y_test)
print({key: round(run.metrics[key], 2) for key in ("sensitivity", "specificity", "mean_cost")})
askless.write_report(run, "report.html")

# These few rows cannot promise a sensitivity for a rule with a handful of leaves.
print(askless.AcquisitionClassifier("protocol", max_rounds=2, mean_cost=3).fit(X_past, y_past).export())
