"""The errors that users are meant to read."""


class InputError(ValueError):
    """The scenario, a file or an argument is wrong. The message names the place and the mend."""


class RunError(RuntimeError):
    """Something failed while the study was running."""


class DecisionError(RunError):
    """A controller raised, or gave an action that cannot be carried out. The caller adds the policy's name."""
