"""The last stages of a fit, which wrap a finished model: its spending, its promises and its monitoring."""
