-- Gives each intervention that an earlier format held to be current the checksums of its study.
update intervention_scores as stamped
set item_checksum = studies.item_checksum, cluster_checksum = studies.cluster_checksum
from items, agreebase_study_checksums as studies
where stamped.item_id = items.item_id and stamped.run = studies.run and items.dataset = studies.dataset
    and (items.phenomenon, items.feature) is not distinct from (studies.phenomenon, studies.feature)
    and stamped.item_checksum = 'current'
