"""Why the controller gives no command."""


class ControlError(RuntimeError):
    """A solve has failed. Hold the inputs; the next one may succeed."""


class OscillationError(ControlError):
    """The closed loop oscillates. Hold the inputs until its cause is put right."""
