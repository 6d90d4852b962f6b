"""Judging a bundle on labelled data, through the predictor that serves it. No torch."""

from caveat.evaluation.assessment import Assessment, assess

__all__ = ["Assessment", "assess"]
