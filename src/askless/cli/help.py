"""The help of `fit` and `estimate`, whose many options are shown in groups."""

from typing import Any

from typer.core import TyperCommand

GROUPS = {
    "Start with these": "target costs mean_cost max_cost output folds",
    "What to aim for": "scoring positive sensitivity specificity coverage error_costs stake refer_cost task",
    "How features are bought": (
        "policy given volunteered max_rounds max_leaves cost_weight as_live as_recorded charge_unavailable"
    ),
    "What the rows are": "group weight time identifier",
    "Questionnaires and several targets": "scales target_weights max_error min_items",
    "Results over time": "long ranges skip_accuracy",
    "Treatments": "treatment propensity lower_is_better treatment_costs",
    "Your own model, and finer settings": "trees predictor option effort seed",
    "If a file or a column is misread": (
        "drop keep categorical numeric tick_all missing separator decimal encoding header_row sheet"
    ),
}
"""By heading, the options under their names in Python. Any other option is shown last."""

FIT_EXAMPLE = """Learn from past cases what to buy and when to stop. For example:

\b
  askless fit past.csv --target diagnosis --costs prices.csv \\
      --mean-cost 25 -o model.askless
"""


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        lines = {each.name: line for each in parameters if (line := each.get_help_record(ctx))}
        arguments = [each.name for each in parameters if each.param_type_name == "argument"]
        sections = {"Arguments": [lines.pop(name) for name in arguments]}
        for heading, names in GROUPS.items():
            sections[heading] = [lines.pop(name) for name in names.split() if name in lines]
        sections["Other options"] = list(lines.values())
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
