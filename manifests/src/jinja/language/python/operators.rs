//! Python's arithmetic and slices.

use minijinja::{Error, Value};

use super::arguments::{integer, optional};
use super::{
    List, MAX_ITEMS, MAX_TEXT_BYTES, Number, describe, invalid, is_list, items, percent_format,
    present, too_large, tuple,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

impl Operator {
    pub(crate) fn apply(self, left: &Value, right: &Value) -> Result<Value, Error> {
        match (Number::of(present(left)?), Number::of(present(right)?)) {
            (Some(Number::Int(left)), Some(Number::Int(right))) => self.on_integers(left, right),
            (Some(left), Some(right)) => self.on_floats(left.to_float(), right.to_float()),
            (None, Some(Number::Int(times))) if self == Self::Multiply && is_sequence(left) => {
                repeat(left, times)
            }
            (Some(Number::Int(times)), None) if self == Self::Multiply && is_sequence(right) => {
                repeat(right, times)
            }
            _ => self.on_sequences(left, right),
        }
    }

    fn on_sequences(self, left: &Value, right: &Value) -> Result<Value, Error> {
        let needs_escaping = |it: &Value| {
            !it.is_safe() && it.as_str().is_some_and(|it| it.contains(['<', '>', '&', '"', '\'']))
        };
        // Jinja would escape the other side too.
        if (left.is_safe() && needs_escaping(right)) || (right.is_safe() && needs_escaping(left)) {
            return Err(super::unsupported(
                "`+` on text that was escaped for HTML, in place of `~`,",
            ));
        }
        match (self, left.as_str(), right.as_str()) {
            (Self::Add, Some(left), Some(right)) => Ok([left, right].concat().into()),
            (Self::Add, ..)
                if (is_list(left) && is_list(right)) || (left.is_tuple() && right.is_tuple()) =>
            {
                Ok(like(left, [items(left)?, items(right)?].concat()))
            }
            (Self::Remainder, Some(format), _) => percent_format(format, right).map(Value::from),
            (_, left_text, right_text) => {
                let advice = match left_text.or(right_text) {
                    Some(_) => {
                        "; join text with `~`, or convert it with `| int` or `| float` to calculate"
                    }
                    None => "",
                };
                let (symbol, left, right) = (self.symbol(), describe(left), describe(right));
                Err(invalid(format!("`{symbol}` doesn't work on {left} and {right}{advice}")))
            }
        }
    }

    fn on_integers(self, left: i128, right: i128) -> Result<Value, Error> {
        // Python rounds a quotient down, and Rust rounds it towards zero.
        let remainder = left.checked_rem(right);
        let is_rounded_up = remainder.is_some_and(|it| it != 0 && (it < 0) != (right < 0));
        let result = match self {
            Self::Divide => return self.on_floats(left as f64, right as f64),
            Self::Power if right < 0 => return self.on_floats(left as f64, right as f64),
            Self::FloorDivide | Self::Remainder if right == 0 => return Err(division_by_zero()),
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::FloorDivide => left.checked_div(right).map(|it| it - i128::from(is_rounded_up)),
            Self::Remainder => remainder.map(|it| if is_rounded_up { it + right } else { it }),
            Self::Power => u32::try_from(right).ok().and_then(|it| left.checked_pow(it)),
        };
        result.map(|it| Number::Int(it).into()).ok_or_else(overflow)
    }

    fn on_floats(self, left: f64, right: f64) -> Result<Value, Error> {
        let truncated = left % right;
        let is_rounded_up = truncated != 0.0 && (truncated < 0.0) != (right < 0.0);
        let result = match self {
            Self::Divide | Self::FloorDivide | Self::Remainder if right == 0.0 => {
                return Err(division_by_zero());
            }
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::FloorDivide => {
                let quotient = (left - truncated) / right - f64::from(u8::from(is_rounded_up));
                // The division can miss a whole number by a little, and a tie goes down.
                let floor = quotient.floor();
                (if quotient - floor > 0.5 { floor + 1.0 } else { floor }).copysign(left / right)
            }
            Self::Remainder if is_rounded_up => truncated + right,
            Self::Remainder => truncated.copysign(right),
            Self::Power => left.powf(right),
        };
        if result.is_finite() { Ok(result.into()) } else { Err(overflow()) }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::FloorDivide => "//",
            Self::Remainder => "%",
            Self::Power => "**",
        }
    }
}

fn division_by_zero() -> Error {
    invalid("this divides by zero")
}

fn overflow() -> Error {
    invalid("the result is too large, or is not a real number")
}

fn is_sequence(value: &Value) -> bool {
    value.as_str().is_some() || is_list(value) || value.is_tuple()
}

/// Returns the items as a tuple if `model` is a tuple, and otherwise as a list.
fn like(model: &Value, items: Vec<Value>) -> Value {
    if model.is_tuple() { tuple(items) } else { List::of(items) }
}

fn repeat(sequence: &Value, times: i128) -> Result<Value, Error> {
    let times = usize::try_from(times.max(0)).map_err(|_| too_large())?;
    let length = |once: usize, most| once.checked_mul(times).filter(|it| *it <= most);
    if let Some(text) = sequence.as_str() {
        length(text.len(), MAX_TEXT_BYTES).ok_or_else(too_large)?;
        return Ok(text.repeat(times).into());
    }
    let once = items(sequence)?;
    let length = length(once.len(), MAX_ITEMS).ok_or_else(too_large)?;
    Ok(like(sequence, once.into_iter().cycle().take(length).collect()))
}

pub(crate) fn negate(value: &Value) -> Result<Value, Error> {
    match Number::of(present(value)?) {
        Some(Number::Int(number)) => Operator::Subtract.on_integers(0, number),
        Some(Number::Float(number)) => Ok((-number).into()),
        None => Err(invalid(format!("`-` doesn't work on {}", describe(value)))),
    }
}

/// Returns `value[start:stop:step]`. A bound that was left out is None.
pub(crate) fn slice(value: &Value, bounds: &[Value; 3]) -> Result<Value, Error> {
    if !is_sequence(present(value)?) {
        return Err(invalid(format!("{} can't be sliced", describe(value))));
    }
    let [start, stop, step] = bounds.each_ref().map(|bound| optional(bound, integer));
    let (start, stop, step) = (start?, stop?, step?.unwrap_or(1));
    if step == 0 {
        return Err(invalid("the step of a slice can't be zero"));
    }
    Ok(match value.as_str() {
        Some(text) => String::from_iter(select(text.chars().collect(), start, stop, step)).into(),
        None => like(value, select(items(value)?, start, stop, step)),
    })
}

fn select<T>(mut items: Vec<T>, start: Option<i64>, stop: Option<i64>, step: i64) -> Vec<T> {
    let length = i64::try_from(items.len()).unwrap_or(i64::MAX);
    // Going backwards is going forwards through the reversed items.
    let position = |bound: i64| {
        let forwards = if bound < 0 { bound + length } else { bound };
        let position = if step < 0 { (length - 1).saturating_sub(forwards) } else { forwards };
        usize::try_from(position).unwrap_or(0)
    };
    if step < 0 {
        items.reverse();
    }
    items.truncate(stop.map_or(usize::MAX, position));
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    items.into_iter().skip(start.map_or(0, position)).step_by(stride).collect()
}
