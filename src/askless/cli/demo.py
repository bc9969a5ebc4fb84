"""askless demo"""


def demo() -> None:
    raise NotImplementedError
