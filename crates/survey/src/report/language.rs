//! The report's two languages.

use datumsync_geodesy::{Candidate, ModelName, Rejection, Remark, Role};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum Language {
    #[default]
    #[serde(rename = "en")]
    English,
    #[serde(rename = "zh")]
    Chinese,
}

impl Language {
    pub(super) fn say<T>(self, english: T, chinese: T) -> T {
        if self == Language::English { english } else { chinese }
    }

    pub(super) fn role(self, role: Role) -> &'static str {
        match role {
            Role::Used => self.say("used", "重合点"),
            Role::Check => self.say("check", "检核点"),
            Role::Dropped => self.say("dropped", "剔除点"),
        }
    }

    pub(super) fn model(self, candidate: Candidate) -> String {
        let chinese = match candidate.name {
            ModelName::Similarity => "二维四参数",
            ModelName::Affine => "仿射六参数",
            ModelName::Polynomial => &format!("{} 次多项式", candidate.degree.unwrap_or_default()),
            ModelName::BursaWolf => "布尔莎七参数",
            ModelName::MolodenskyBadekas => "莫洛金斯基七参数",
            ModelName::Ellipsoidal7 => "二维七参数",
            ModelName::Ellipsoidal7In3d => "三维七参数",
            ModelName::Ntv2 | ModelName::Tin | ModelName::SameDatum => "",
        };
        self.say(candidate.to_string(), format!("{chinese}（{}）", candidate.name))
    }

    pub(super) fn rule(self, rule: Rejection) -> &'static str {
        match rule {
            Rejection::LeaveOneOut => self.say("leave-one-out test at the 1% level", "留一法检验，显著性水平 1%"),
            Rejection::ThreeSigma => self.say("residuals beyond 3 Mp are dropped", "剔除残差大于 3 倍点位中误差的点"),
            Rejection::KeepAll => self.say("none: every point is kept", "不剔除，保留全部点"),
        }
    }

    pub(super) fn remark(self, remark: Remark) -> String {
        let chinese = match remark {
            Remark::NoRedundancy => "没有多余观测，重合点残差不能反映转换精度",
            Remark::TooFewToFindBlunders => "点数太少，无法探测粗差",
            Remark::NoHeights => "按大地高为零求解：参数只用于平面位置，不能用于高程转换",
            Remark::SomeHeightsMissing => "部分点缺少高程，高程未参与计算",
            Remark::SmallArea => "该模型适用于省级及以上范围：参数不得用于控制点范围之外",
        };
        self.say(remark.to_string(), chinese.to_owned())
    }
}
