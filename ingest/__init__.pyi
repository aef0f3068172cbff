from .generator.writing import generate as generate
from .jobs.add import add as add
from .jobs.derive import derive as derive
from .jobs.frequencies import frequencies as frequencies
from .jobs.ingest import ingest as ingest
from .jobs.one_sentence import score as score
from .jobs.responses import responses as responses
from .training.train import train as train
