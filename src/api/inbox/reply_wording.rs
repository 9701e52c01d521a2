//! Tells from its words what kind of reply to a task's card a person has written.
//!
//! Only what is plain is acted on at once. All else goes to the bots, who can do the same with
//! their tools, so a word that is missing here costs one model call and no wrong action.

use std::sync::LazyLock;

use regex::Regex;

const VERBS: &str = "add|make|fix|change|update|remove|delete|drop|rename|move|use|handle|support|\
                     log|write|document|test|cover|refactor|extract|replace|revert|undo|implement|\
                     return|print|show|hide|allow|reject|validate|split|bump|upgrade|set|switch|\
                     translate|extend|improve|simplify|clean|create|apply|convert|include|put|do";
const CHINESE_VERBS: &str = "加|添加|增加|新增|补|改|修|删|去掉|移除|换|替换|支持|重构|更新|升级|写|\
                             实现|处理|优化|把";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

pub fn is_question(text: &str) -> bool {
    static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern("[?？吗呢] *$|^(why|how|what|who|which|is|are|did|does) |^(为什么|为啥|怎么|啥)")
    });
    QUESTION.is_match(&normalize(text))
}

/// Whether it says not to go on, or not yet.
pub fn holds_back(text: &str) -> bool {
    static HOLD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            "^(no[, ]+|please )?(wait|hold|cancel|stop|pause|abort|forget|leave|not (yet|now))|\
             (don't|do not) (continue|go on|proceed)|tomorrow|\
             先别|先不|别继续|不要继续|不做了|等我|等等|等一下|稍等|取消|暂停|算了|明天",
        )
    });
    HOLD.is_match(&normalize(text))
}

/// Whether one of its clauses is an order.
pub fn asks_for_work(text: &str) -> bool {
    static ORDER: LazyLock<Regex> = LazyLock::new(|| {
        let english = format!("((and|also|now|next|then|please|just) )*({VERBS}) [^ ]");
        let fillers = "再|也|还要|顺便|另外|然后|请|麻烦|帮我|帮忙";
        pattern(&format!("^({english}|({fillers})*({CHINESE_VERBS}).)"))
    });
    static REMARK: LazyLock<Regex> = LazyLock::new(|| {
        pattern("^[^ ]+ (is|was|looks|works|passe[sd]|sense|you)( |$)|^(改天|加油|.得)|了$")
    });
    let text = normalize(text);
    let mut clauses = text
        .split(|c| ".,;:!\n。，；：！".contains(c))
        .map(str::trim);
    clauses.any(|clause| ORDER.is_match(clause) && !REMARK.is_match(clause))
}

fn normalize(text: &str) -> String {
    text.trim().to_lowercase().replace('’', "'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_order_asks_for_work() {
        let orders = "Thanks. Log it too|now also add a test|one more thing: handle zero|\
                      好的，再加上日志|把超时改成 30 秒";
        for text in orders.split('|') {
            assert!(asks_for_work(text), "{text}");
        }
        let remarks = "Great work, thanks! 👍|wow|ok I'll deploy it tomorrow|I pushed it by hand|\
                       fix looks good|收到，明天上线|好的，我看看|改得不错|修好了|加油";
        for text in remarks.split('|') {
            assert!(!asks_for_work(text), "{text}");
        }
    }

    #[test]
    fn an_answer_is_told_from_a_question_and_from_a_hold() {
        for (text, is_a_question, is_a_hold) in [
            ("I fixed it, go on", false, false),
            ("don't use v1, use v2", false, false),
            ("用十进制", false, false),
            ("why is it blocked", true, false),
            ("能不能快点？", true, false),
            ("cancel this", false, true),
            ("Hmm. Don’t continue", false, true),
            ("先别继续，等我看看", false, true),
        ] {
            let read = (is_question(text), holds_back(text));
            assert_eq!(read, (is_a_question, is_a_hold), "{text}");
        }
    }
}
