from .caveats import find_caveats as find_caveats
from .contrasts import contrast as contrast
from .interventions.intervene import intervene as intervene
from .probes.probe import probe as probe
from .slices import slice_accuracy as slice_accuracy
from .slices import slice_sql as slice_sql
from .studies import Study as Study
from .studies import find_studies as find_studies
