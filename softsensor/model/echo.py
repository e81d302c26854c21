"""A correction from the last error, as far as errors have lately been correlated."""

from typing import NamedTuple

from softsensor.model.codec import stored

MEMORY = 0.99  # per lab
CAP = 3.0  # usual errors
DOUBT = 30.0  # labs' worth of belief that one error says nothing about the next


@stored
class Echo(NamedTuple):
    """When the members lag behind the plant, each error foretells part of the next."""

    error: float = 0.0  # the last one, capped
    score: float = 0.0  # the same in usual errors
    squares: float = 0.0  # running sums of score^2, and of its products with the score before
    products: float = 0.0

    def after(self, error: float, usual: float) -> "Echo":
        score = min(max(error / usual, -CAP), CAP)
        squares = MEMORY * self.squares + score * score
        return Echo(score * usual, score, squares, MEMORY * self.products + score * self.score)

    @property
    def correction(self) -> float:
        """For the next two labs' worth of errors, since one is usually still being analysed."""
        correlation = max(self.products, 0.0) / (self.squares + DOUBT)
        return self.error * correlation * (1 + correlation)
