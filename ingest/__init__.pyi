from .corpus.add import add as add
from .generator.writing import generate as generate
from .jobs.ingest import ingest as ingest
from .jobs.one_sentence import score as score
from .training.texts import train as train
