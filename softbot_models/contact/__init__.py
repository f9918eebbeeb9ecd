"""Impact forces, the limits that they are held against, and the alarm."""

from softbot_models.contact.body_regions import BODY_REGIONS
from softbot_models.contact.impact import Impact

__all__ = ["BODY_REGIONS", "Impact"]
