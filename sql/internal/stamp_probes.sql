-- Gives each probe analysis that an earlier format held to be current the checksum of its study.
update probe_analyses
set inputs = layers.checksum
from agreebase_probe_checksums as layers
where inputs = 'current' and probe_analyses.run = layers.run and probe_analyses.dataset = layers.dataset
    and probe_analyses.layer = layers.layer
    and (probe_analyses.phenomenon, probe_analyses.feature) is not distinct from (layers.phenomenon, layers.feature)
