"""Answers predict_deflection."""

from __future__ import annotations

from array import array

from softbot_models.deflection.cantilever import MODELS, deflect
from softbot_models.nodes.conversions import doubles
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.parameters.settings import Settings
from softbot_models.srv import PredictDeflection


class DeflectionServerNode(Shell[Settings]):
    """Has no parameters: each request names its beams and its model."""

    def __init__(self) -> None:
        super().__init__("deflection_server", Settings())
        # Every path runs once before the service appears, so its first call is as quick as any.
        for model in MODELS:
            for loads in ([0.1], [0.1, 20.0, 80.0]):
                request = PredictDeflection.Request(model=model, length=[1.0], rigidity=[1.0])
                request.tip_load = loads
                _answer(request, PredictDeflection.Response())
        self.serve(PredictDeflection, "predict_deflection", _answer)


def _answer(request: PredictDeflection.Request, response: PredictDeflection.Response) -> None:
    model = request.model or MODELS[0]
    result = deflect(
        request.length,
        request.rigidity,
        request.tip_load or 0.0,
        request.uniform_load or 0.0,
        request.stations or None,
        model,
    )
    response.stations = doubles(result.stations)
    response.axial = doubles(result.axial)
    response.deflection = doubles(result.deflection)
    response.tip_angle = doubles(result.tip_angle)
    response.tip_compliance = doubles(result.tip_compliance)
    response.in_envelope = inside = result.in_envelope.tolist()
    response.solver = array("B", result.solver.tobytes())
    if not all(inside):
        outcome = "the exact solver answered" if model == "elastica" else "do not rely on them"
        response.message = (
            f"{inside.count(False)} of {len(inside)} cases lie outside the envelope of {model}; "
            + outcome
        )
