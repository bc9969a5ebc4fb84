"""Beliefs and scenarios from partial evidence, and the learners behind them."""
