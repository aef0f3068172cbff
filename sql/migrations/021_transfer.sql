alter table probe_analyses add column test_dataset varchar;
alter table probe_analyses add column test_phenomenon varchar;
alter table probe_analyses add column test_feature varchar;
alter table probe_analyses add column test_predicate varchar;
alter table probe_analyses add column test_inputs varchar;
comment on column probe_analyses.test_dataset is 'For transfer: the dataset of the test words.';
comment on column probe_analyses.test_phenomenon is 'For transfer: their construction.';
comment on column probe_analyses.test_feature is 'For transfer: the feature of their items.';
comment on column probe_analyses.test_predicate is 'For transfer: the SQL that chose them.';
comment on column probe_analyses.test_inputs is 'For transfer: the checksum of their study, as inputs is of the other side''s.';
comment on column probe_analyses.analysis is 'regions (each part of speech of a region apart), layers (all of a region''s words, and slots, at each layer), patterns, sparse, custom, or transfer (a custom probe that is tested on other words).';

-- One row is a probe that is tested on other words than its own, as a mean over the seeds. `probe_transfers` joins it to its analysis.
create table agreebase_transfers (
    analysis_id bigint not null, -- The analysis that it belongs to.
    slot varchar, -- For patterns: the slot at which the probe was fitted.
    slot_index integer, -- That slot's distance from the controller.
    test_slot varchar, -- For patterns: the slot at which it was tested.
    test_slot_index integer, -- That slot's distance from the controller.
    status varchar not null, -- ok, not converged, or which side had too few words or one class.
    n_seeds integer not null, -- The seeds averaged.
    n_train integer, -- The training words of one seed, on average.
    n_test integer, -- The test words of one seed, on average. None is of a cluster that was trained on.
    accuracy double, -- The share of them that the probe gets right. For slots, the values weigh equally.
    ci_low double, -- The lower end of its 95% interval, from a bootstrap over clusters.
    ci_high double, -- The upper end.
    majority_baseline double, -- The accuracy of always giving the test words' commonest label.
    control_accuracy double, -- The accuracy with the labels of both sides shuffled among clusters.
    balanced_accuracy double, -- The mean of each label's accuracy.
    balanced_low double, -- The lower end of its 95% interval.
    balanced_high double, -- The upper end.
    balanced_control double, -- The balanced accuracy with shuffled labels.
    chance double, -- The balanced accuracy of a probe that reads nothing: one over the number of labels.
    centred_accuracy double, -- The balanced accuracy once the test side's centre is moved to that of the training words. Findings use this.
    centred_low double, -- The lower end of its 95% interval.
    centred_high double, -- The upper end.
    random_high double, -- The centred accuracy that a random direction passes one time in 40.
    refitted_accuracy double, -- The balanced accuracy, on the same test words, of a probe fitted on the test side itself.
    refitted_low double, -- The lower end of its 95% interval.
    refitted_high double -- The upper end.
);
