"""Puts a command's options under headings in its help, with those that matter most first."""

import click

_SECTIONS = {
    "Start here": "target model max-terms loss ignore event output report",
    "Columns": "feature weights copies exposure offset categorical number date ordinal",
    "Time to an event": "status censored horizon entry strata",
    "Other losses": "cost quantile power",
    "Trees": "max-depth max-leaves min-leaf-rows leaf-penalty splits smoothing bins max-levels",
    "Linear and additive models": "l1 l2 no-intercept reference pairs rules shapes cuts special",
    "Scorecards and risk scores": (
        "base-points base-odds double-odds max-items max-points shrinkage"
    ),
    "What you already know": "request bands groups keep fixed credibility monotone formula default",
    "Choosing and judging": "select cv group time-order test by period alternatives against "
    "against-is-rate stability",
    "Protected groups": "protected favourable",
    "Decisions": "cutoff cutoff-points sensitivity specificity",
    "The search": "time-limit threads seed optimizer subtree-depth batch-size learning-rate",
    "Clusters": "workers scheduler",
    "Reading the file": "sheet encoding separator header-row no-header missing decimal date-order "
    "keep-spelling",
}


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            max(one.opts, key=len).lstrip("-"): record
            for one in self.get_params(ctx)
            if isinstance(one, click.Option) and (record := one.get_help_record(ctx))
        }
        for title, names in (*_SECTIONS.items(), ("Other", " ".join(records))):
            if rows := [records.pop(name) for name in names.split() if name in records]:
                with formatter.section(title):
                    formatter.write_dl(rows)
