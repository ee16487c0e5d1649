//! A ClickHouse column type: what it holds, and how its name is read and printed.

use std::borrow::Cow;
use std::fmt;

use super::MAX_DEPTH;
use super::geo::Geo;

use crate::base::time::{Calendar, DAY};

use crate::schema::lex;
use crate::schema::name::{literal, quote};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ColumnType {
    Bool,
    Int {
        signed: bool,
        bits: u16,
    },
    BFloat16,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Date32,
    DateTime {
        zone: Option<String>,
    },
    DateTime64 {
        digits: u8,
        zone: Option<String>,
    },
    /// A signed span of up to 999 hours, in seconds.
    Time,
    Time64 {
        digits: u8,
    },
    String,
    FixedString(usize),
    Enum {
        bits: u16,
        members: Vec<(String, i16)>,
    },
    Uuid,
    Ipv4,
    Ipv6,
    /// `JSON` with its parameters, as the server prints them.
    Json(Vec<String>),
    LowCardinality(Box<ColumnType>),
    Nullable(Box<ColumnType>),
    Array(Box<ColumnType>),
    Tuple(Vec<Member>),
    Nested(Vec<Member>),
    Map(Box<ColumnType>, Box<ColumnType>),
    SimpleAggregate {
        function: String,
        value: Box<ColumnType>,
    },
    Geo(Geo),
    Variant(Vec<ColumnType>),
    /// `Dynamic` with its parameters, as the server prints them.
    Dynamic(Vec<String>),
    /// A type that chload does not write.
    Other(String),
}

/// An element of a tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub name: Option<String>,
    pub ty: ColumnType,
}

impl Member {
    /// Its name as the element at `index`. One without a name goes by its position from 1.
    pub fn name_at(&self, index: usize) -> Cow<'_, str> {
        self.name.as_deref().map_or_else(|| (index + 1).to_string().into(), Cow::Borrowed)
    }
}

impl ColumnType {
    /// Reads a type name. What is not understood becomes [`ColumnType::Other`].
    pub fn parse(text: &str) -> Self {
        parse_type(text, 0)
    }

    pub const fn int(bits: u16) -> Self {
        Self::Int { signed: true, bits }
    }

    pub const fn uint(bits: u16) -> Self {
        Self::Int { signed: false, bits }
    }

    /// The type inside any `LowCardinality`, `Nullable` and `SimpleAggregateFunction`.
    pub fn base(&self) -> &Self {
        match self {
            Self::LowCardinality(inner)
            | Self::Nullable(inner)
            | Self::SimpleAggregate { value: inner, .. } => inner.base(),
            other => other,
        }
    }

    /// The same `LowCardinality` and `Nullable` around another base type.
    pub fn with_base(&self, base: Self) -> Self {
        match self {
            Self::LowCardinality(inner) => Self::LowCardinality(Box::new(inner.with_base(base))),
            Self::Nullable(inner) => Self::Nullable(Box::new(inner.with_base(base))),
            _ => base,
        }
    }

    pub fn is_nullable(&self) -> bool {
        match self {
            Self::Nullable(_) => true,
            Self::LowCardinality(inner) | Self::SimpleAggregate { value: inner, .. } => {
                inner.is_nullable()
            }
            other => other.is_variant(),
        }
    }

    /// Whether each value has a type of its own.
    pub fn is_variant(&self) -> bool {
        matches!(self, Self::Variant(_) | Self::Dynamic(_) | Self::Geo(Geo::Geometry))
    }

    /// The type that also holds nulls, where the server has one.
    pub fn nullable(&self) -> Option<Self> {
        match self {
            _ if self.is_nullable() => Some(self.clone()),
            Self::LowCardinality(inner) => Some(Self::LowCardinality(Box::new(inner.nullable()?))),
            Self::Array(_)
            | Self::Tuple(_)
            | Self::Nested(_)
            | Self::Map(..)
            | Self::SimpleAggregate { .. }
            | Self::Geo(_)
            | Self::Other(_) => None,
            _ => Some(Self::Nullable(Box::new(self.clone()))),
        }
    }

    /// The type without its outer `Nullable`.
    pub fn not_nullable(&self) -> Self {
        match self {
            Self::Nullable(inner) => inner.as_ref().clone(),
            Self::LowCardinality(inner) => Self::LowCardinality(Box::new(inner.not_nullable())),
            other => other.clone(),
        }
    }

    /// The type with `change` applied to each type directly inside it. The members of a `Variant` stay
    /// as they are, since values are tagged with their names.
    pub fn map_inner(&self, change: impl Fn(&Self) -> Self) -> Self {
        let boxed = |inner: &Self| Box::new(change(inner));
        let changed = |members: &[Member]| {
            let member =
                |member: &Member| Member { name: member.name.clone(), ty: change(&member.ty) };
            members.iter().map(member).collect()
        };
        match self {
            Self::LowCardinality(inner) => Self::LowCardinality(boxed(inner)),
            Self::Nullable(inner) => Self::Nullable(boxed(inner)),
            Self::Array(item) => Self::Array(boxed(item)),
            Self::Map(key, value) => Self::Map(boxed(key), boxed(value)),
            Self::Tuple(members) => Self::Tuple(changed(members)),
            Self::Nested(members) => Self::Nested(changed(members)),
            Self::SimpleAggregate { function, value } => {
                Self::SimpleAggregate { function: function.clone(), value: boxed(value) }
            }
            other => other.clone(),
        }
    }

    /// Whether this type, or one inside it, passes `test`.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        if test(self) {
            return true;
        }
        match self {
            Self::LowCardinality(inner)
            | Self::Nullable(inner)
            | Self::Array(inner)
            | Self::SimpleAggregate { value: inner, .. } => inner.any(test),
            Self::Map(key, value) => key.any(test) || value.any(test),
            Self::Tuple(members) | Self::Nested(members) => {
                members.iter().any(|member| member.ty.any(test))
            }
            Self::Variant(members) => members.iter().any(|member| member.any(test)),
            _ => false,
        }
    }

    /// The type in which values are sent: without `LowCardinality` or `SimpleAggregateFunction`,
    /// and with `Nested` spelled as an array of tuples.
    pub fn plain(&self) -> Self {
        match self {
            Self::LowCardinality(inner) | Self::SimpleAggregate { value: inner, .. } => {
                inner.plain()
            }
            Self::Nested(members) => Self::Array(Box::new(Self::Tuple(members.clone()).plain())),
            other => other.map_inner(Self::plain),
        }
    }

    pub fn is_writable(&self) -> bool {
        !self.any(&|ty| matches!(ty, Self::Other(_)))
    }

    /// Whether the number that it stores has a sign.
    pub fn is_signed(&self) -> bool {
        !matches!(self.base(), Self::Int { signed: false, .. } | Self::Date | Self::DateTime { .. })
    }

    pub fn is_date(&self) -> bool {
        matches!(self.base(), Self::Date | Self::Date32)
    }

    /// For a timestamp, its decimals of a second and the zone that it names.
    pub fn timestamp(&self) -> Option<(u8, Option<&str>)> {
        match self.base() {
            Self::DateTime { zone } => Some((0, zone.as_deref())),
            Self::DateTime64 { digits, zone } => Some((*digits, zone.as_deref())),
            _ => None,
        }
    }

    /// Bytes per value, where that is fixed.
    pub fn width(&self) -> Option<usize> {
        Some(match self {
            Self::Bool => 1,
            Self::Int { bits, .. } | Self::Enum { bits, .. } => usize::from(bits / 8),
            Self::Date | Self::BFloat16 => 2,
            Self::Float32 | Self::Date32 | Self::DateTime { .. } | Self::Time | Self::Ipv4 => 4,
            Self::Float64 | Self::Time64 { .. } | Self::DateTime64 { .. } => 8,
            Self::Uuid | Self::Ipv6 => 16,
            Self::Decimal { precision, .. } => match precision {
                ..=9 => 4,
                10..=18 => 8,
                19..=38 => 16,
                _ => 32,
            },
            Self::FixedString(length) => *length,
            _ => return None,
        })
    }

    /// The least and greatest stored number, for a type that stores one within an `i128`.
    pub fn range(&self, calendar: Calendar) -> Option<(i128, i128)> {
        const THOUSAND_HOURS: i128 = 1000 * 3600;
        let first_day = i128::from(calendar.first_day);
        let last_day = i128::from(calendar.last_day);
        Some(match *self {
            Self::Bool => (0, 1),
            Self::Int { signed: true, bits } if bits <= 128 => {
                (i128::MIN >> (128 - bits), i128::MAX >> (128 - bits))
            }
            Self::Int { bits, .. } if bits <= 64 => (0, (1 << bits) - 1),
            Self::Decimal { precision, .. } if precision <= 38 => {
                let limit = 10i128.pow(precision.into()) - 1;
                (-limit, limit)
            }
            Self::Time => (1 - THOUSAND_HOURS, THOUSAND_HOURS - 1),
            Self::Time64 { digits } => {
                let limit = THOUSAND_HOURS * 10i128.pow(digits.into()) - 1;
                (-limit, limit)
            }
            Self::Date => (0, u16::MAX.into()),
            Self::Date32 => (first_day, last_day),
            Self::DateTime { .. } => (0, u32::MAX.into()),
            Self::DateTime64 { digits, .. } => {
                let per_day = i128::from(DAY) * 10i128.pow(digits.into());
                let least = (first_day * per_day).max(i64::MIN.into());
                let greatest = ((last_day + 1) * per_day - 1).min(i64::MAX.into());
                (least, greatest)
            }
            _ => return None,
        })
    }

    /// Whether going from this base type to `wider` is a widening: within `Int8`…`Int64`, within
    /// `UInt8`…`UInt64`, or from `Float32` to `Float64`.
    pub fn widens_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Float32, Self::Float64) => true,
            (Self::Int { signed, bits }, Self::Int { signed: wider_signed, bits: wider_bits }) => {
                signed == wider_signed && bits < wider_bits && *wider_bits <= 64
            }
            _ => false,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("Bool"),
            Self::Int { signed: true, bits } => write!(f, "Int{bits}"),
            Self::Int { bits, .. } => write!(f, "UInt{bits}"),
            Self::BFloat16 => f.write_str("BFloat16"),
            Self::Float32 => f.write_str("Float32"),
            Self::Float64 => f.write_str("Float64"),
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::Date => f.write_str("Date"),
            Self::Date32 => f.write_str("Date32"),
            Self::DateTime { zone: None } => f.write_str("DateTime"),
            Self::DateTime { zone: Some(zone) } => write!(f, "DateTime({})", literal(zone)),
            Self::DateTime64 { digits, zone } => match zone {
                Some(zone) => write!(f, "DateTime64({digits}, {})", literal(zone)),
                None => write!(f, "DateTime64({digits})"),
            },
            Self::Time => f.write_str("Time"),
            Self::Time64 { digits } => write!(f, "Time64({digits})"),
            Self::String => f.write_str("String"),
            Self::FixedString(length) => write!(f, "FixedString({length})"),
            Self::Enum { bits, members } => {
                let member = |(name, value): &(String, i16)| format!("{} = {value}", literal(name));
                write!(f, "Enum{bits}({})", join(members.iter().map(member)))
            }
            Self::Uuid => f.write_str("UUID"),
            Self::Ipv4 => f.write_str("IPv4"),
            Self::Ipv6 => f.write_str("IPv6"),
            Self::Json(parameters) if parameters.is_empty() => f.write_str("JSON"),
            Self::Json(parameters) => write!(f, "JSON({})", join(parameters)),
            Self::LowCardinality(inner) => write!(f, "LowCardinality({inner})"),
            Self::Nullable(inner) => write!(f, "Nullable({inner})"),
            Self::Array(item) => write!(f, "Array({item})"),
            Self::Tuple(members) => write!(f, "Tuple({})", join(members)),
            Self::Nested(members) => write!(f, "Nested({})", join(members)),
            Self::Map(key, value) => write!(f, "Map({key}, {value})"),
            Self::SimpleAggregate { function, value } => {
                write!(f, "SimpleAggregateFunction({function}, {value})")
            }
            Self::Geo(geo) => f.write_str(geo.name()),
            Self::Variant(members) => write!(f, "Variant({})", join(members)),
            Self::Dynamic(parameters) if parameters.is_empty() => f.write_str("Dynamic"),
            Self::Dynamic(parameters) => write!(f, "Dynamic({})", join(parameters)),
            Self::Other(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{} {}", quote(name), self.ty),
            None => self.ty.fmt(f),
        }
    }
}

fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

fn parse_type(text: &str, depth: usize) -> ColumnType {
    let text = text.trim();
    // Each level of nesting may also be wrapped in `LowCardinality` and `Nullable`.
    if depth > 3 * MAX_DEPTH {
        return ColumnType::Other(text.to_owned());
    }
    let known = match lex::split_call(text) {
        Some((name, arguments)) => parse_call(name, &arguments, depth + 1),
        None => parse_bare(text),
    };
    known.unwrap_or_else(|| ColumnType::Other(text.to_owned()))
}

fn parse_bare(name: &str) -> Option<ColumnType> {
    if let Some(geo) = Geo::named(name) {
        return Some(ColumnType::Geo(geo));
    }
    Some(match name {
        "Bool" => ColumnType::Bool,
        "BFloat16" => ColumnType::BFloat16,
        "Float32" => ColumnType::Float32,
        "Float64" => ColumnType::Float64,
        "Date" => ColumnType::Date,
        "Date32" => ColumnType::Date32,
        "DateTime" => ColumnType::DateTime { zone: None },
        "DateTime64" => ColumnType::DateTime64 { digits: 3, zone: None },
        "Time" => ColumnType::Time,
        "Time64" => ColumnType::Time64 { digits: 3 },
        "Dynamic" => ColumnType::Dynamic(Vec::new()),
        "String" => ColumnType::String,
        "UUID" => ColumnType::Uuid,
        "IPv4" => ColumnType::Ipv4,
        "IPv6" => ColumnType::Ipv6,
        "JSON" => ColumnType::Json(Vec::new()),
        _ => {
            let bits = name.strip_prefix('U').unwrap_or(name).strip_prefix("Int")?;
            if !["8", "16", "32", "64", "128", "256"].contains(&bits) {
                return None;
            }
            ColumnType::Int { signed: !name.starts_with('U'), bits: bits.parse().ok()? }
        }
    })
}

fn parse_call(name: &str, arguments: &[&str], depth: usize) -> Option<ColumnType> {
    let inner = |text: &str| Box::new(parse_type(text, depth));
    let members = || arguments.iter().map(|text| parse_member(text, depth)).collect();
    Some(match (name, arguments) {
        ("Decimal", [precision]) => parse_decimal(precision, "0")?,
        ("Decimal", [precision, scale]) => parse_decimal(precision, scale)?,
        ("Decimal32", [scale]) => parse_decimal("9", scale)?,
        ("Decimal64", [scale]) => parse_decimal("18", scale)?,
        ("Decimal128", [scale]) => parse_decimal("38", scale)?,
        ("Decimal256", [scale]) => parse_decimal("76", scale)?,
        ("DateTime", [zone]) => ColumnType::DateTime { zone: Some(lex::text_literal(zone)?) },
        ("DateTime64", [digits, zone @ ..]) if zone.len() <= 1 => ColumnType::DateTime64 {
            digits: digits.parse().ok().filter(|digits| *digits <= 9)?,
            zone: match zone {
                [zone] => Some(lex::text_literal(zone)?),
                _ => None,
            },
        },
        ("Time64", [digits]) => {
            ColumnType::Time64 { digits: digits.parse().ok().filter(|digits| *digits <= 9)? }
        }
        ("Variant", [_, ..]) => {
            ColumnType::Variant(arguments.iter().map(|text| *inner(text)).collect())
        }
        ("Dynamic", _) => ColumnType::Dynamic(arguments.iter().map(|a| (*a).to_owned()).collect()),
        ("FixedString", [length]) => {
            ColumnType::FixedString(length.parse().ok().filter(|n| (1..1 << 24).contains(n))?)
        }
        ("Enum" | "Enum8" | "Enum16", [_, ..]) => parse_enum(name, arguments)?,
        ("JSON", _) => ColumnType::Json(arguments.iter().map(|a| (*a).to_owned()).collect()),
        ("LowCardinality", [value]) => ColumnType::LowCardinality(inner(value)),
        ("Nullable", [value]) => match parse_type(value, depth).nullable()? {
            nullable @ ColumnType::Nullable(_) => nullable,
            _ => return None,
        },
        ("Array", [item]) => ColumnType::Array(inner(item)),
        ("Map", [key, value]) => ColumnType::Map(inner(key), inner(value)),
        ("Tuple", [_, ..]) => ColumnType::Tuple(members()),
        ("Nested", [_, ..]) => ColumnType::Nested(members()),
        ("SimpleAggregateFunction", [function, value]) => {
            ColumnType::SimpleAggregate { function: (*function).to_owned(), value: inner(value) }
        }
        _ => return None,
    })
}

fn parse_decimal(precision: &str, scale: &str) -> Option<ColumnType> {
    let precision = precision.parse().ok()?;
    let scale = scale.parse().ok()?;
    if !(1..=76).contains(&precision) || scale > precision {
        return None;
    }
    Some(ColumnType::Decimal { precision, scale })
}

fn parse_enum(name: &str, arguments: &[&str]) -> Option<ColumnType> {
    let mut members: Vec<(String, i16)> = Vec::new();
    for argument in arguments {
        if !argument.starts_with('\'') {
            return None;
        }
        let (label, length) = lex::unquote(argument)?;
        let value = match argument[length..].trim() {
            "" => members.last().map_or(Some(1), |last| last.1.checked_add(1))?,
            rest => rest.strip_prefix('=')?.trim().parse().ok()?,
        };
        members.push((label, value));
    }
    members.sort_by_key(|(_, value)| *value);
    let fits_8_bits = members.iter().all(|(_, value)| i8::try_from(*value).is_ok());
    let bits = match name {
        "Enum" | "Enum8" if fits_8_bits => 8,
        "Enum8" => return None,
        _ => 16,
    };
    Some(ColumnType::Enum { bits, members })
}

/// Reads an element of a tuple: `name Type` or `Type`.
fn parse_member(text: &str, depth: usize) -> Member {
    let lexemes = lex::lex(text).unwrap_or_default();
    let (name, ty) = match &lexemes[..] {
        [name, ty, ..] if matches!(ty.token, lex::Token::Word(_)) => {
            (name.token.identifier(), &text[ty.span.start..])
        }
        _ => (None, text),
    };
    Member { name: name.map(str::to_owned), ty: parse_type(ty, depth) }
}
