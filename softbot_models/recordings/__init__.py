"""Episodes, and the files that hold them."""

from softbot_models.recordings.bags.writer import write_bag
from softbot_models.recordings.csv.writer import write_csv
from softbot_models.recordings.episode import Episode
from softbot_models.recordings.messages.fields import TensionMap
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.reading import read_recording

__all__ = ["Episode", "ReadOptions", "TensionMap", "read_recording", "write_bag", "write_csv"]
