// Fill in a survey once for each case, as a respondent would: node fill.mjs FOLDER PACKAGE < {survey, cases}
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { Model } = createRequire(`${process.argv[2]}/`)(process.argv[3]);
const { survey, cases } = JSON.parse(readFileSync(0, "utf8"));
const model = new Model(survey);
const results = cases.map((answers) => {
  model.clear();
  const asked = [];
  while (!model.isLastPage) {
    const [question] = model.currentPage.questions;
    const name = question.getValueName();
    asked.push(name);
    if (answers[name] !== null) question.value = answers[name];
    if (!model.nextPage()) throw new Error(`${name} refuses ${answers[name]}`);
  }
  return { asked, data: model.data };
});
console.log(JSON.stringify(results));
