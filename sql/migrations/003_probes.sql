-- One row is an analysis that has been done: the unit that `probe` stores, and replaces when its words change.
create table probe_analyses (
    analysis_id bigint not null, -- Unique in the warehouse; the same whenever the same analysis is done.
    run varchar not null, -- The run's name.
    dataset varchar not null, -- The dataset's name.
    phenomenon varchar, -- The construction.
    feature varchar, -- The feature tested.
    analysis varchar not null, -- regions, patterns, layers, sparse or custom.
    split varchar not null, -- sentence, or word if a sentence's words may fall on both sides.
    layer integer not null, -- The layer probed.
    pattern varchar, -- For slots: the parts of speech from controller to target.
    predicate varchar, -- For custom: the SQL that chose the words.
    label varchar, -- For custom: the SQL that labelled them. Other probes predict the item's value.
    n_items integer not null, -- How many of the items had been scored.
    max_words integer not null, -- A larger cell was sampled down to this, by sentence.
    inputs varchar not null -- A checksum of the words and labels, by which a stale analysis is known.
);

-- One row is a probe: a cell of words and a seed. Those that could not be fitted are here too.
create table probes (
    probe_id bigint not null, -- Unique in the warehouse.
    analysis_id bigint not null, -- The analysis that it belongs to.
    region varchar, -- The region of its words.
    upos varchar, -- Their part of speech; null where all are pooled, or none is known.
    slot varchar, -- Their place in or around a pattern: b5 to b1, the pattern's own slots, a1 to a5.
    slot_index integer, -- The slot's distance from the controller, for ordering.
    dimension_set varchar, -- For sparse: selected, all, without_selected or random.
    dimensions integer[], -- For sparse: the dimensions read, from 0.
    seed integer not null, -- The seed of the split.
    status varchar not null, -- ok, not converged, too few words, one class; for sparse, more than two classes or no dimension varies.
    n_words integer not null, -- The words in the cell.
    n_sampled integer not null, -- The words used: fewer where the cell was sampled.
    n_train integer -- The words trained on.
);

-- One row is a probe's result on a test subset. `probe_scores` joins it to the probe.
create table probe_results (
    probe_id bigint not null, -- The probe.
    subset varchar not null, -- all, model_right, model_wrong, no_attractor or attractor.
    n_test integer not null, -- The test words in the subset.
    accuracy double, -- The share right. For slots the values weigh equally, and it is null if one is absent.
    ci_low double, -- The lower end of its 95% interval, from a bootstrap over sentences.
    ci_high double, -- The upper end.
    balanced_accuracy double, -- The mean of each label's accuracy; null with one label.
    majority_baseline double, -- The accuracy of always giving the subset's commonest label.
    control_accuracy double -- The accuracy of the same probe on labels shuffled among sentences.
);

-- One row is a probe's outcome on a test word. `probe_predictions` joins it to the probe.
create table probe_outcomes (
    probe_id bigint not null, -- The probe.
    item_id bigint not null, -- The item that labels the word.
    position integer not null, -- The word's place in the sentence, from 1.
    is_correct boolean not null -- Whether the probe gave the word's label.
);

-- One row is the mean of a cell's probes over the seeds, or of Table 1's over parts of speech and seeds.
create table probe_means (
    analysis_id bigint not null, -- The analysis that it belongs to.
    region varchar, -- The region of the words.
    upos varchar, -- Their part of speech.
    slot varchar, -- Their place in or around a pattern.
    slot_index integer, -- The slot's distance from the controller, for ordering.
    dimension_set varchar, -- For sparse: selected, all, without_selected or random.
    averaged_upos varchar, -- For Table 1 only: the parts of speech averaged.
    subset varchar not null, -- all, model_right, model_wrong, no_attractor or attractor.
    n_seeds integer not null, -- The seeds averaged.
    n_test integer not null, -- The test words of one seed, on average.
    accuracy double not null, -- The mean accuracy.
    sd double, -- Its standard deviation over the seeds.
    ci_low double not null, -- The lower end of its 95% interval, from a bootstrap over sentences.
    ci_high double not null, -- The upper end.
    balanced_accuracy double, -- The mean balanced accuracy.
    majority_baseline double not null, -- The mean majority baseline.
    control_accuracy double not null, -- The mean accuracy on labels shuffled among sentences.
    is_converged boolean not null -- Whether every probe averaged converged.
);

-- One row is a step of an L1 path. `sparse_path` joins it to its analysis.
create table sparse_steps (
    analysis_id bigint not null, -- The analysis that it belongs to.
    seed integer not null, -- The seed of the split.
    step integer not null, -- The step's number, from 1.
    c double not null, -- The inverse of the penalty's strength, as in scikit-learn.
    n_dimensions integer not null, -- How many weights are not zero.
    dimensions integer[] not null, -- Which, from 0.
    n_test integer not null, -- The test words.
    accuracy double not null, -- The L1 probe's accuracy.
    ci_low double not null, -- The lower end of its 95% interval, from a bootstrap over sentences.
    ci_high double not null, -- The upper end.
    balanced_accuracy double, -- The mean of each value's accuracy.
    majority_baseline double not null, -- The accuracy of always giving the commonest value.
    control_accuracy double not null, -- The accuracy at this c on labels shuffled among sentences.
    accuracy_without double, -- The accuracy of a new probe on the other dimensions; null if none is left.
    is_selected boolean not null, -- Whether this step gives the small set.
    is_converged boolean not null -- Whether the fit converged.
);
