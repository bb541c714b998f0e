//! The report on a fit: one self-contained page, made to be printed and signed.

mod language;
mod map;

use datumsync_geodesy::{Accuracy, ControlPoints, Convention, Crs, Fit, Role};
use serde_json::Value;

pub use language::Language;

pub struct Report<'a> {
    pub fit: &'a Fit,
    pub language: Language,
    pub date: &'a str,
    pub secrets: Secrets<'a>,
}

/// What the page leaves out unless it is given here.
#[derive(Clone, Copy, Default)]
pub struct Secrets<'a> {
    pub parameters: Option<Convention>,
    pub coordinates: Option<&'a ControlPoints>,
}

/// A class for the row, and its cells.
type Row = (&'static str, Vec<String>);

impl Report<'_> {
    pub fn html(&self) -> String {
        let title = self.say("Coordinate transformation report", "坐标转换精度报告");
        let signatures = [
            self.say("Computed by", "计算"),
            self.say("Checked by", "检查"),
            self.say("Approved by", "审核"),
            self.say("Date", "日期"),
        ];
        let body = [
            self.facts(),
            self.verdict(),
            self.accuracy(),
            self.ranking(),
            self.map(),
            self.residuals(self.say("Residuals", "重合点残差"), Role::Used),
            self.residuals(self.say("Check points", "检核点较差"), Role::Check),
            self.residuals(self.say("Dropped points", "剔除的点"), Role::Dropped),
            self.secrets.parameters.map(|convention| self.parameters(convention)).unwrap_or_default(),
            self.secrets.coordinates.map(|points| self.coordinates(points)).unwrap_or_default(),
        ];
        format!(
            "<!DOCTYPE html>\n<html lang=\"{}\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>{title}</title>\n\
             <style>\n{}</style>\n<h1>{title}</h1>\n{}<div class=\"signatures\">{}</div>\n</html>\n",
            self.say("en", "zh-CN"),
            include_str!("style.css"),
            body.concat(),
            signatures.map(|text| format!("<div>{text}</div>")).concat(),
        )
    }

    fn say(&self, english: &'static str, chinese: &'static str) -> &'static str {
        self.language.say(english, chinese)
    }

    fn facts(&self) -> String {
        let (fit, language) = (self.fit, self.language);
        let crs = |crs: &Option<Crs>| match crs {
            None => self.say("not stated", "未指定").to_owned(),
            Some(crs) if crs.name() == "unknown" => self.say("user-defined", "自定义").to_owned(),
            Some(crs) => crs.name().to_owned(),
        };
        let counts = [Role::Used, Role::Check, Role::Dropped]
            .map(|role| format!("{} {}", language.role(role), fit.with_role(role).count()));
        facts([
            (self.say("Model", "转换模型"), language.model(fit.candidate)),
            (self.say("Source CRS", "源坐标系"), crs(&fit.from)),
            (self.say("Target CRS", "目标坐标系"), crs(&fit.to)),
            (self.say("Points", "点数"), counts.join(self.say(", ", "，"))),
            (self.say("Blunder rule", "粗差剔除"), language.rule(fit.rule).to_owned()),
            (self.say("Computed", "计算时间与软件"), format!("{}, datumsync {}", self.date, env!("CARGO_PKG_VERSION"))),
        ])
    }

    /// The tolerance is the user's own, so the page claims compliance with no standard.
    fn verdict(&self) -> String {
        let (fit, language) = (self.fit, self.language);
        let (class, text) = match fit.tolerance {
            None => ("", self.say("No tolerance was set.", "未设定限差。").to_owned()),
            Some(_) if fit.accuracy.or(fit.check_accuracy).is_none() => (
                "failed",
                self.say("There are too few points to judge the accuracy.", "点数不足，无法评定精度。").to_owned(),
            ),
            Some(limit) if fit.check().is_ok() => (
                "passed",
                language.say(format!("Within the tolerance set, {limit} m."), format!("满足设定的限差 {limit} m。")),
            ),
            Some(limit) => (
                "failed",
                language.say(
                    format!("Mp or the error at a check point exceeds the tolerance set, {limit} m."),
                    format!("点位中误差或检核点较差超出设定的限差 {limit} m。"),
                ),
            ),
        };
        let remark = |&remark| {
            format!(
                "<p>{}{}{}</p>\n",
                self.say("Note: ", "注："),
                escaped(&language.remark(remark)),
                self.say(".", "。")
            )
        };
        format!("<p class=\"verdict {class}\">{text}</p>\n{}", fit.remarks.iter().map(remark).collect::<String>())
    }

    /// The names of the residuals' components, without the third if there is none.
    fn axes(&self, prefix: &str) -> Vec<String> {
        let names = match self.fit.is_geocentric {
            true => ["x", "y", "z"],
            false => self.language.say(["x (north)", "y (east)", "z (height)"], ["x（北）", "y（东）", "z（高）"]),
        };
        let count = if self.fit.residuals.iter().any(|residual| residual.z.is_some()) { 3 } else { 2 };
        names[..count].iter().map(|name| format!("{prefix}{name}")).collect()
    }

    fn accuracy(&self) -> String {
        let fit = self.fit;
        let headings = [
            vec![String::new(), self.say("Points", "点数").into()],
            self.axes("M"),
            vec!["Mp".into(), self.say("Largest", "最大值").into()],
        ];
        let row = |(label, accuracy): (&str, Option<Accuracy>)| {
            let Accuracy { points, mx, my, mz, mp, largest } = accuracy?;
            let figures = [mx, my].into_iter().chain(mz).chain([mp, largest]).map(metres);
            Some(("", [label.to_owned(), points.to_string()].into_iter().chain(figures).collect()))
        };
        let rows = [
            (self.say("Points used", "重合点（内符合）"), fit.accuracy),
            (self.say("Check points", "检核点（外符合）"), fit.check_accuracy),
        ];
        let or_unknown = |value: Option<f64>| value.map_or(self.say("unknown", "未知").to_owned(), metres);
        let rest = facts([
            (self.say("Redundancy", "多余观测数"), fit.redundancy.to_string()),
            (self.say("Standard error σ₀", "单位权中误差 σ₀"), or_unknown(fit.sigma0)),
            (self.say("Leave-one-out error", "留一法中误差"), or_unknown(fit.leave_one_out)),
        ]);
        let definitions = self.say(
            "A residual v is the converted coordinate less the known one. M = √(Σv² / (n − 1)) for the points used, and \
             √(Σv² / n) for check points, which take no part in the fit. Mp is the root of the sum of the squared M. \
             σ₀ = √(Σv² / redundancy). The leave-one-out error is the horizontal root mean square error of predicting \
             each point from all others.",
            "残差 v = 转换坐标 − 已知坐标。重合点 M = √(Σv² / (n − 1))；检核点不参与求解，M = √(Σv² / n)。点位中误差 Mp \
             为各分量中误差平方和的平方根。σ₀ = √(Σv² / 多余观测数)。留一法中误差是由其余各点推算每一点所得平面误差的均方根。",
        );
        let figures = table("", &headings.concat(), rows.into_iter().filter_map(row));
        section(
            self.say("Accuracy (m)", "转换精度（m）"),
            &format!("{figures}{rest}<p class=\"small\">{definitions}</p>\n"),
        )
    }

    fn ranking(&self) -> String {
        let rows = self.fit.ranking.iter().map(|rank| {
            let error = rank
                .error
                .as_ref()
                .map_or(self.say("cannot be tested", "无法检验").to_owned(), |&error| metres(error));
            let (class, mark) =
                if rank.is_recommended { ("recommended", self.say("recommended", "推荐")) } else { ("", "") };
            (class, vec![self.language.model(rank.candidate), mark.to_owned(), error])
        });
        let headings = [self.say("Model", "模型"), "", self.say("Leave-one-out error (m)", "留一法中误差（m）")];
        section(self.say("Models compared", "模型比选"), &table("named", &headings, rows))
    }

    fn map(&self) -> String {
        let caption = self.say(
            "Arrows run from the known position towards the converted one. A dropped point's arrow may be shortened, and the point moved inside the frame.",
            "箭头由已知位置指向转换位置。剔除点的箭头过长时已缩短，超出图廓的剔除点已移入图内。",
        );
        let figure = format!(
            "<figure>{}<figcaption>{caption}</figcaption></figure>\n",
            map::draw(&self.fit.residuals, self.language)
        );
        section(self.say("Map of residuals", "残差分布图"), &figure)
    }

    fn residuals(&self, title: &str, role: Role) -> String {
        let headings =
            [vec![self.say("Point", "点名").into()], self.axes("v"), vec![self.say("Length", "点位较差").into()]];
        let rows = self.fit.with_role(role).map(|residual| {
            let figures = [residual.x, residual.y].into_iter().chain(residual.z).chain([residual.length()]).map(metres);
            (role.name(), [residual.name.clone()].into_iter().chain(figures).collect())
        });
        section(&format!("{title}{}", self.say(" (m)", "（m）")), &table("", &headings.concat(), rows))
    }

    fn parameters(&self, convention: Convention) -> String {
        let parameters = self.fit.parameters(convention);
        let text = |value: &Value| value.to_string().replace(',', ", ");
        let values = parameters.as_object().into_iter().flatten().filter(|(name, _)| *name != "hull");
        let convention =
            self.fit.candidate.name.has_seven_parameters().then(|| ("convention", convention.name().to_owned()));
        section(
            self.say("Parameters", "转换参数"),
            &facts(convention.into_iter().chain(values.map(|(name, value)| (name.as_str(), text(value))))),
        )
    }

    fn coordinates(&self, points: &ControlPoints) -> String {
        let has_third = points.points().iter().any(|point| point.from[2].is_finite() || point.to[2].is_finite());
        let count = if has_third { 3 } else { 2 };
        let axes = if points.is_geocentric() {
            ["X", "Y", "Z"]
        } else {
            self.language.say(["east", "north", "height"], ["东", "北", "高"])
        };
        let sides = self.language.say(["Source", "Target"], ["源", "目标"]);
        let headings =
            sides.into_iter().flat_map(|side| axes[..count].iter().map(move |axis| format!("{side} {axis}")));
        let headings: Vec<String> = [self.say("Point", "点名").to_owned()].into_iter().chain(headings).collect();
        let rows = points.points().iter().map(|point| {
            let side = |values: [f64; 3], crs: &Option<Crs>| {
                let in_degrees = crs.as_ref().is_some_and(Crs::is_geographic) && !points.is_geocentric();
                values.into_iter().take(count).enumerate().map(move |(axis, value)| match value {
                    _ if value.is_nan() => String::new(),
                    _ if in_degrees && axis < 2 => format!("{value:.9}"),
                    _ => metres(value),
                })
            };
            (
                "",
                [point.name.clone()]
                    .into_iter()
                    .chain(side(point.from, &self.fit.from))
                    .chain(side(point.to, &self.fit.to))
                    .collect(),
            )
        });
        section(self.say("Coordinates", "控制点坐标"), &table("", &headings, rows))
    }
}

/// To a tenth of a millimetre, and never "-0.0000".
fn metres(value: f64) -> String {
    format!("{:.4}", (value * 1e4).round() / 1e4 + 0.0)
}

/// Nothing, if there is no content.
fn section(title: &str, content: &str) -> String {
    if content.is_empty() { String::new() } else { format!("<h2>{title}</h2>\n{content}") }
}

fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let row = |(name, value): (&str, String)| format!("<tr><th>{name}</th><td>{}</td></tr>\n", escaped(&value));
    format!("<table class=\"facts\">\n{}</table>\n", facts.into_iter().map(row).collect::<String>())
}

/// Nothing, if there are no rows.
fn table(class: &str, headings: &[impl AsRef<str>], rows: impl Iterator<Item = Row>) -> String {
    let cell = |tag: &str, text: &str| format!("<{tag}>{}</{tag}>", escaped(text));
    let row = |(class, cells): Row| {
        format!("<tr class=\"{class}\">{}</tr>\n", cells.iter().map(|text| cell("td", text)).collect::<String>())
    };
    let headings: String = headings.iter().map(|text| cell("th", text.as_ref())).collect();
    match rows.map(row).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!("<table class=\"{class}\">\n<thead><tr>{headings}</tr></thead>\n{rows}</table>\n"),
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
