"""Forward selection: the same columns for every case."""

from functools import cache, partial

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from askless.core.market import at_most
from benchmarks.peers import boosting
from benchmarks.peers.problem import Answers, Fitted, keep_columns, labels, one_hot, over_all_classes

SELECTION_ROWS = 5000
TUNING_ROWS = 20_000
SHORTLIST = 24
"""How many columns are tried at each step with LightGBM."""
STRENGTHS = (0.01, 1.0, 10.0, 100.0)


def with_lightgbm(problem):
    quick = partial(boosting.predictor, rounds=20, learning_rate=0.3, num_leaves=12, max_bin=63)
    columns = select(problem, quick, boosting.ranked_columns(problem)[:SHORTLIST].tolist())
    validation = problem.validation(TUNING_ROWS)
    rows = keep_columns(validation.rows, columns)
    learn = partial(boosting.tuned_predictor, validation_rows=rows, folds=validation.folds)
    return _fitted(problem, learn, columns)


def with_linear_model(problem):
    columns = select(problem, partial(linear, 1.0), range(problem.train.values.shape[1]))
    validation = problem.validation(TUNING_ROWS)
    learners = [partial(linear, strength) for strength in STRENGTHS]
    learn = min(learners, key=lambda learn: _trial(validation, learn, columns).loss)
    return _fitted(problem, learn, columns)


def linear(strength, sample):
    def design(rows):
        return one_hot(rows, sample.n_codes)[0]

    last = LogisticRegression(C=1 / strength, max_iter=500, tol=1e-3) if sample.classify else Ridge(strength)
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
    model = make_pipeline(imputer, StandardScaler(), last).fit(design(sample.values), labels(sample))
    if sample.classify:
        return lambda rows: over_all_classes(model.predict_proba(design(rows)), model.classes_, sample)
    return lambda rows: model.predict(design(rows))[:, None]


def select(problem, learn, candidates):
    """Add columns while the budget lasts, and return the best of the subsets on the way."""
    validation = problem.validation(SELECTION_ROWS)
    trial = cache(lambda subset: _trial(validation, learn, sorted(subset)))

    def affordable(subset):
        asked = _mask(problem, subset)
        # A cap must hold even for a case with no empty cell.
        in_full = problem.bills(np.zeros((1, len(asked))), asked[None])[0]
        everywhere = np.broadcast_to(asked, problem.train.values.shape)
        return at_most(in_full, problem.max_cost) and not problem.overspends(everywhere)

    def path(merit):
        subset = frozenset()
        while larger := list(filter(affordable, (subset | {new} for new in candidates if new not in subset))):
            before = trial(subset)
            subset = max(larger, key=lambda each: merit(before, trial(each)))
            yield trial(subset)

    # Either rule alone can fail under uneven prices: one spends all at once, the other on trifles.
    merits = (_gain, _gain_per_price) if np.ptp(problem.prices) else (_gain,)
    trials = [trial(frozenset()), *(each for merit in merits for each in path(merit))]
    # Each subset is within the mean cost on all training rows, whatever it cost on the few held out.
    return problem.best([each._replace(cost=min(each.cost, problem.mean_cost)) for each in trials]).setting


def _gain(before, after):
    return before.loss - after.loss


def _gain_per_price(before, after):
    gain = _gain(before, after)
    return gain / max(after.cost - before.cost, 1e-9) if gain > 0 else gain


def _mask(problem, columns):
    return np.isin(np.arange(problem.train.values.shape[1]), list(columns))


def _buyer(problem, learn, columns, sample):
    predict = learn(keep_columns(sample, columns)) if columns else None

    def answer(rows):
        beliefs = predict(rows[:, columns]) if columns else np.tile(sample.targets.mean(0), (len(rows), 1))
        return Answers(beliefs, np.broadcast_to(_mask(problem, columns), rows.shape))

    return answer


def _trial(validation, learn, columns):
    buyers = validation.fit(partial(_buyer, validation.problem, learn, columns))
    return validation.trial(columns, [answer(rows) for answer, rows in buyers])


def _fitted(problem, learn, columns):
    names = [problem.market.names[item] for item in problem.market.item_of[columns]]
    return Fitted(", ".join(names) or "nothing", _buyer(problem, learn, columns, problem.train))
