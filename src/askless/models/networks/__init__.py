"""Small neural networks over partly observed rows."""
