alter table items add column cluster_id bigint;
alter table items add column is_repeat boolean;
alter table items add column repeat_of bigint;
alter table items add column is_cue_first boolean;
alter table items add column benchmark_score varchar;
alter table items add column is_group_known boolean;
comment on column items.cluster_id is 'The unit of independence: its frame, else its pair of twins, else its sentence''s text.';
comment on column items.is_repeat is 'Whether an earlier item of the dataset has the same text and forms. False in a published benchmark.';
comment on column items.repeat_of is 'For a repeat: the first such item.';
comment on column items.is_cue_first is 'Whether what decides the target''s form is known to come before it.';
comment on column items.benchmark_score is 'The score that its benchmark is published with: target, sentence or suite. Null in other files.';
comment on column items.is_group_known is 'False if words before the controller may or may not be its determiners and modifiers.';
-- What earlier formats split by. Opening the warehouse then joins frames and twins, and fills the other columns.
update items set cluster_id = ('0x' || left(md5(text), 15))::bigint
from sentences where sentences.sentence_id = items.sentence_id;

alter table agreebase_designs add column is_frame_guessed boolean;
comment on column agreebase_designs.is_frame_guessed is 'Whether frame_column was taken for its name, and not declared.';
comment on column agreebase_designs.frame_column is 'The column whose value is shared by the stimuli of one frame. Empty if it was declared that there is none.';
update agreebase_designs set is_frame_guessed = false;

alter table scores add column has_tried_sentences boolean;
comment on column scores.has_tried_sentences is 'Whether the model was given the two whole sentences. If null, it was given those of a pair.';

-- Earlier formats hid a one-word controller without its determiner, where no tag showed which word that was.
update items set is_group_known = item_id not in (
    select item_id
    from items
    inner join tokens as controller
        on items.sentence_id = controller.sentence_id and controller.position = controller_position
    inner join tokens as earlier on items.sentence_id = earlier.sentence_id and earlier.position = controller_position - 1
    where len(controller_group) = 1 and controller.upos is null and controller.head is null
        and regexp_matches(earlier.form, '[\pL\pN]')
);
-- They also left the determiner out of a longer mark, as in les [vieux amis].
update items set is_group_known = false
where item_id in (
    select item_id
    from items
    inner join sentences on items.sentence_id = sentences.sentence_id
    inner join files on sentences.file_id = files.file_id
    inner join tokens as earlier on items.sentence_id = earlier.sentence_id and earlier.position = controller_group[1] - 1
    where len(controller_group) > 1 and earlier.upos is null
        and regexp_full_match(lower(earlier.form), case files.language
            when 'de' then 'd(er|ie|as|en|em|es)|([kmsd]?ein|dies|jed)(e[nmrs]?)?'
            when 'en' then 'the|an?|this|these|those|my|your|his|its|our|their|each|every|some|many|several'
            when 'es' then 'el|l(a|os|as)|un(a|os|as)?|es(t?)(e|a|os|as)|(mi|tu|su)s?'
            when 'fr' then 'l(e|a|es|[''’])|une?|des|du|aux?|ce(t|tte|s)?|[mts](on|a|es)|[nv](otre|os)|leurs?'
            when 'it' then 'il|l[oae''’]|i|gli|un[oa''’]?|quest[oaie]'
            when 'nl' then 'de|het|een|deze|dit'
            when 'pt' then '[oa]s?|um(a|as)?|uns|es[ts][ea]s?'
        end)
);
update files set outdated = 'the words that go with its marked controllers were not looked for'
where outdated is null and file_id in (
    select file_id from sentences inner join items using (sentence_id) where not is_group_known
);
alter table scores add column hides_bare_controller boolean;
alter table intervention_scores add column hides_bare_controller boolean;
comment on column scores.hides_bare_controller is 'True if an earlier format may have left a part of the controller''s group visible.';
comment on column intervention_scores.hides_bare_controller is 'As in scores.';
update scores set hides_bare_controller = true
where item_id in (select item_id from items where not is_group_known)
    and condition in (select condition from conditions where contains(replace(predicate, 'not in_', ''), 'in_controller_group'));
update intervention_scores set hides_bare_controller = true
where item_id in (select item_id from items where not is_group_known) and (
    condition in (select condition from conditions where contains(replace(predicate, 'not in_', ''), 'in_controller_group'))
    or contains(replace(predicate, 'not in_', ''), 'in_controller_group')
);

-- Earlier formats gave a row that showed no feature that of its file's other rows.
update items set feature = null
where value is null and extra['feature'] is null and sentence_id in (
    select sentence_id
    from sentences
    where file_id in (select file_id from files where format in ('stimuli', 'columns', 'lines'))
        and file_id not in (select file_id from extractions where feature is not null)
);
update skipped set feature = null
where feature is not null and item_id in (select item_id from items where feature is null);

alter table probe_results add column balanced_low double;
alter table probe_results add column balanced_high double;
alter table probe_results add column balanced_control double;
alter table probe_results add column chance double;
alter table probe_means add column balanced_low double;
alter table probe_means add column balanced_high double;
alter table probe_means add column balanced_control double;
alter table probe_means add column chance double;
alter table sparse_steps add column balanced_low double;
alter table sparse_steps add column balanced_high double;
alter table sparse_steps add column balanced_control double;
alter table sparse_steps add column chance double;
alter table sparse_steps add column balanced_without double;
comment on column probe_results.balanced_low is 'The lower end of the balanced accuracy''s 95% interval.';
comment on column probe_results.balanced_high is 'The upper end.';
comment on column probe_results.balanced_control is 'The balanced accuracy of the same probe on shuffled labels.';
comment on column probe_results.chance is 'The balanced accuracy of a probe that reads nothing: one over the number of labels.';
comment on column probe_means.balanced_low is 'The lower end of the balanced accuracy''s 95% interval.';
comment on column probe_means.balanced_high is 'The upper end.';
comment on column probe_means.balanced_control is 'The mean balanced accuracy on shuffled labels.';
comment on column probe_means.chance is 'The balanced accuracy of a probe that reads nothing: one over the number of labels.';
comment on column sparse_steps.balanced_low is 'The lower end of the balanced accuracy''s 95% interval.';
comment on column sparse_steps.balanced_high is 'The upper end.';
comment on column sparse_steps.balanced_control is 'The balanced accuracy at this c on shuffled labels.';
comment on column sparse_steps.chance is 'The balanced accuracy of a probe that reads nothing: one over the number of labels.';
comment on column sparse_steps.balanced_without is 'The balanced accuracy of a new probe on the other dimensions.';
comment on column probe_results.ci_low is 'The lower end of its 95% interval, from a bootstrap over clusters.';
comment on column probe_means.ci_low is 'The lower end of its 95% interval, from a bootstrap over clusters.';
comment on column sparse_steps.ci_low is 'The lower end of its 95% interval, from a bootstrap over clusters.';
comment on column probe_results.control_accuracy is 'The accuracy of the same probe on labels shuffled among clusters.';
comment on column probe_means.control_accuracy is 'The mean accuracy on labels shuffled among clusters.';
comment on column sparse_steps.control_accuracy is 'The accuracy at this c on labels shuffled among clusters.';
comment on column probe_analyses.split is 'sentence, which keeps each cluster on one side; or word, which does not.';
comment on column probe_analyses.is_stale is 'Whether its study, or the method, has changed since: `probe` then fits it again.';
-- No stored probe has those intervals.
update probe_analyses set is_stale = true, inputs = '';
