// @ts-nocheck
import { get, list, post, remove } from "../api.js";
import { fill, h } from "../dom.js";
import { count, cowName, moment, percent } from "../format.js";
import { button, card, dialog, figures, heading, holdStill, table } from "../parts/controls.js";
import { cropUrl, image } from "../parts/pictures.js";
import { dailyAccuracy } from "../parts/reads.js";

const cowLink = (cow, page = "cow") => h("a", { href: `#/${page}/${cow.id}` }, cowName(cow));

function outcome(job, model) {
  if (job.error) return h("p.notice.bad", `The last adaptation did not finish: ${job.error}.`);
  const { kept, before, after, test_photos: photos } = job.result;
  const serving = model.name === `adapted-${job.id}`;
  const verdict = !kept ? "no better, and was not kept" : serving ? "better, and was kept" : "better, but has been rolled back";
  const rows = [["Nearest cow is right", "top_1"], ["Named right", "named_right"], ["Named wrong", "named_wrong"]];
  return [
    h("p", `${moment(job.ended_at)}: the new model was ${verdict}.`),
    table([`On ${photos} held-out photos`, "Before", "After"], rows.map(([label, key]) => [label, percent(before[key]), percent(after[key])])),
  ];
}

async function adapting(scope, model) {
  const holder = h(".stack");
  let running = null, shown;
  async function refresh() {
    const [job] = await list("jobs", { limit: 1, kind: "adapt" });
    if (running && job.state !== "running") return scope.reload();
    running = job?.state === "running";
    if (shown === (shown = JSON.stringify([job]))) return;
    const rollBack = () => dialog("Go back to the model before?", h("p", "No photo is lost."), "Roll back", () => post("model/rollback").then(scope.reload));
    fill(holder, running
      ? [h("progress", { value: job.progress }), h("p", `${percent(job.progress)}: ${job.stage}. The cameras keep working.`),
        h(".row.writes", button("Cancel", () => remove(`jobs/${job.id}`).then(refresh)))]
      : [h("p", model.adaptation ? "The model has studied your herd closely, and still learns every new photo by itself."
        : "Every photo is learned by itself, within seconds. A closer study of your herd can name a few more cows, and takes up to half an hour."),
        job && outcome(job, model),
        h(".row.writes", button("Adapt to the herd", () => holdStill(holder, () => post("jobs", { kind: "adapt" }).then(refresh))), model.adaptation && button("Roll back", rollBack))]);
  }
  await scope.every(1500, refresh);
  return card("Going further", holder);
}

function misfiled() {
  const holder = h(".stack", h(".row", button("Check every photo", async () => {
    const suspects = (await get("gallery/health")).misfiled;
    const tile = (one) => h("a.tile", { href: `#/cow/${one.animal.id}` }, image(cropUrl(one.animal.id, one.photo_id)),
      h("div", cowName(one.animal), h("small", `looks like ${cowName(one.looks_like)}`)));
    fill(holder, suspects.length ? h(".tiles", suspects.slice(0, 60).map(tile)) : h("p.good", "None found."));
  })));
  return card("Photos under the wrong cow", holder);
}

const inTen = (share) => (share < 0.05 ? "hardly any" : share >= 0.95 ? "nearly all" : `about ${Math.round(10 * share)} in 10`);
const cows = (some, page) => some.slice(0, 8).flatMap((cow, place) => [place ? ", " : "", cowLink(cow, page)]).concat(some.length > 8 ? ` and ${some.length - 8} more` : []);

/** The one thing that would name the most cows, of those that a farmer can do. */
function advice({ need_photos: thin, look_alikes: pairs }, farm, hasQuestions) {
  const having = (test) => thin.filter(test).map((one) => one.animal);
  const [none, few, oneDay] = [having((one) => !one.photos), having((one) => one.photos < 5), having((one) => one.days < 2)];
  const review = h("a", { href: "#/review" }, "Review");
  if (!farm.cows) return ["Name your first cows in ", review, ", or ", h("a", { href: "#/enroll" }, "enroll photos"), " of them."];
  if (hasQuestions && thin.length) return ["Answer the questions in ", review, ". These cows need photos most: ", cows(having(() => true)), "."];
  if (none.length) return ["Add photos of the cows who have none, since they cannot be named: ", cows(none, "enroll"), "."];
  if (few.length) return ["Add photos of the cows who have fewer than five: ", cows(few, "enroll"), "."];
  if (oneDay.length) return ["Add photos from another day of ", cows(oneDay, "enroll"), "."];
  if (pairs.length) return ["Check whether these two are one cow under two tags: ", cows(pairs[0].animals), "."];
  if (thin.length) return ["Confirm a visit under Timeline, on the page of ", cows(having(() => true)), "."];
  return hasQuestions ? ["Answer the questions in ", review, ", so that the photos follow the seasons."] : "Nothing for now.";
}

function knowledge(serving, { expected: { photo, vote, questions, held_out: heldOut } }, farm) {
  const waiting = serving.photos_to_embed ? `, with ${count(serving.photos_to_embed, "photo")} to go` : "";
  const learning = !serving.up_to_date && h("p.notice.quiet", `Learning the newest photos${waiting}. The cameras keep working.`);
  if (!questions) return [learning, h("p", "This shows here once cows have photos from more than one visit.")];
  const knownShare = farm.cows_with_photos / (farm.cows || 1), visits = knownShare * (vote.named_right ?? photo.named_right);
  return [learning,
    h("p", `The cameras should name ${inTen(visits)} of your cows' visits. The rest wait in Review, since no name is better than a wrong one.`),
    figures([[`${farm.cows_with_photos} of ${farm.cows}`, "cows are known from photos"], [percent(visits), "of visits named right"], [percent(photo.named_right), "of a known cow's photos named right"],
      [percent(photo.named_wrong), "named wrong"], photo.strangers_named != null && [percent(photo.strangers_named), "of strangers given a name"]].filter(Boolean)),
    h("small", `A rough estimate, from hiding ${count(questions, "photo")} and asking about them, with whole ${heldOut} hidden at a time.`)];
}

export async function model(scope) {
  const [serving, health, farm, questions] = await Promise.all([get("model"), get("gallery/health", { misfiled: false }), get("summary"), list("review/groups", { limit: 1 })]);
  if (!serving.up_to_date) scope.every(1500, async () => (await get("model")).up_to_date && scope.reload());
  const pairs = health.look_alikes.map(({ animals }) => animals.map((cow) => cowLink(cow)));
  const thin = health.need_photos.slice(0, 10).map((one) => [cowLink(one.animal), one.photos, one.days]);
  return [heading("Model"), h(".grid",
    h(".stack",
      card("How well your herd is known", knowledge(serving, health, farm)),
      await dailyAccuracy(),
      card("What would help most", h("p", advice(health, farm, questions.length > 0))),
      await adapting(scope, serving)),
    h(".stack",
      health.plain_coats.length > 0 && card("Cows with few markings", h("p", cows(health.plain_coats), "."),
        h("small", "A coat of nearly one colour is hard to tell from another. A camera that sees their faces, legs or other side may help.")),
      card("Look-alike cows", pairs.length ? [h("small", "Either hard to tell apart, or one cow under two tags."), table(["Cow", "And"], pairs)] : h("p.quiet", "None.")),
      card("Cows that need photos", thin.length ? table(["Cow", "Photos", "Days"], thin) : h("p.quiet", "None.")),
      misfiled()))];
}
