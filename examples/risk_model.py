"""Keep a validated model as it is, and pay only for the fields that could move its answer."""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import train_test_split

import askless

X, X_new, y, y_new = train_test_split(*load_diabetes(return_X_y=True, as_frame=True), random_state=0)
validated = GradientBoostingRegressor(n_estimators=40, max_depth=2, random_state=0).fit(X, y)

prices = {name: 10 for name in X if name not in ("age", "sex")}
buyer = askless.AcquisitionRegressor(trees=validated, given=["age", "sex"], costs=prices, mean_cost=30)
run = buyer.fit(X, y).simulate(X_new, y_new)
print(f"{run.costs.mean():.0f} a case instead of {sum(prices.values())}")
print(f"Answers move by {abs(run.predictions - validated.predict(X_new)).mean():.1f} on average")
