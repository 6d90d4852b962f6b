"""Judging a bundle on labelled data, through the predictor that serves it. No torch."""

from caveat_training.evaluate.assessment import Assessment, assess

__all__ = ["Assessment", "assess"]
