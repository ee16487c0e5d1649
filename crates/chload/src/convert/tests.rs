//! Conversions, value by value.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Decimal128Array, Float64Array, Int64Array, StringArray};
use arrow_schema::Field;
use chrono_tz::Tz;
use proptest::prelude::*;

use super::{Allowances, Converter, Rules, ValueContext, ValueCounts};
use crate::base::time::Calendar;
use crate::schema::types::ColumnType;

const RULES: Rules = Rules {
    cast: true,
    zone: None,
    server_zone: Tz::UTC,
    calendar: Calendar::NARROW,
    now: chrono::DateTime::UNIX_EPOCH,
};

/// The bytes that `ty` stores for the one value of `array`, with `--cast`.
fn stored(array: impl Array + 'static, ty: &str) -> Option<Vec<u8>> {
    let converter = Converter(ValueContext::exact(&RULES, None));
    let field = Field::new("", array.data_type().clone(), false);
    let column = converter.convert(&field, &(Arc::new(array) as ArrayRef), &ColumnType::parse(ty));
    column.ok().map(|column| column.bytes(0).to_vec())
}

fn parsed(text: &str, ty: &str) -> Option<Vec<u8>> {
    stored(StringArray::from(vec![text]), ty)
}

#[test]
fn text_becomes_a_float_only_with_all_its_digits() {
    for exact in ["0.1", "0.10000000000000001", "1e23", "-0", "inf", "9007199254740992"] {
        assert_eq!(
            parsed(exact, "Float64"),
            Some(exact.parse::<f64>().unwrap().to_le_bytes().into()),
            "{exact}"
        );
    }
    for lossy in ["9007199254740993", "3.14159265358979323846", "1e400", "1e-400", "1x"] {
        assert_eq!(parsed(lossy, "Float64"), None, "{lossy}");
    }
    assert_eq!(parsed("16777217", "Float32"), None);
}

#[test]
fn a_server_with_a_narrow_calendar_gets_no_date_it_would_clamp() {
    assert!(parsed("1900-01-01", "Date32").is_some());
    assert!(parsed("2299-12-31 23:59:59", "DateTime64(3)").is_some());
    assert!(parsed("1899-12-31", "Date32").is_none());
    assert!(parsed("2300-01-01", "DateTime64(3)").is_none());
}

/// The same with `--round`, and whether the value was counted as rounded.
fn rounded(text: &str, ty: &str) -> Option<(Vec<u8>, bool)> {
    let counts = ValueCounts::default();
    let allowances = Allowances { rounds: true, ..Allowances::default() };
    let converter = Converter(ValueContext {
        allowances,
        counts: Some(&counts),
        ..ValueContext::exact(&RULES, None)
    });
    let array: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let column = converter.convert(
        &Field::new("", array.data_type().clone(), false),
        &array,
        &ColumnType::parse(ty),
    );
    column.ok().map(|column| (column.bytes(0).to_vec(), counts.rounded.get() == 1))
}

proptest! {
    #![proptest_config(crate::testing::seeded(1024))]

    #[test]
    fn a_rounded_decimal_is_the_nearest_or_is_refused(thousandths in -1_100_000..1_100_000i32) {
        let tenths = (thousandths + 50 * thousandths.signum()) / 100;
        let expected = (tenths.to_le_bytes().to_vec(), thousandths % 100 != 0);
        let expected = if tenths.abs() < 10_000 { Some(expected) } else { None };
        prop_assert_eq!(rounded(&format!("{thousandths}e-3"), "Decimal(4, 1)"), expected);
    }


    #[test]
    fn an_integer_fits_exactly_where_rust_says_it_does(number in any::<i64>(), shift in 0..64u32) {
        let number = number >> shift;
        let float = number as f64;
        let is_exact = float as i128 == i128::from(number);
        for (ty, expected) in [
            ("Int8", i8::try_from(number).ok().map(|n| n.to_le_bytes().to_vec())),
            ("UInt16", u16::try_from(number).ok().map(|n| n.to_le_bytes().to_vec())),
            ("Int32", i32::try_from(number).ok().map(|n| n.to_le_bytes().to_vec())),
            ("UInt128", u128::try_from(number).ok().map(|n| n.to_le_bytes().to_vec())),
            ("Int256", Some(ethnum::I256::from(number).to_le_bytes().to_vec())),
            ("Float64", if is_exact { Some(float.to_le_bytes().to_vec()) } else { None }),
        ] {
            prop_assert_eq!(stored(Int64Array::from(vec![number]), ty), expected.clone(), "{}", ty);
            prop_assert_eq!(parsed(&number.to_string(), ty), expected, "{} from text", ty);
        }
    }

    #[test]
    fn a_price_is_the_same_decimal_as_a_float_as_text_and_at_another_scale(cents in -999_999_999_999i64..=999_999_999_999) {
        let text = format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100);
        let finer = Decimal128Array::from(vec![i128::from(cents) * 1000]).with_precision_and_scale(20, 5).unwrap();
        let expected = Some(cents.to_le_bytes().to_vec());
        prop_assert_eq!(parsed(&text, "Decimal(12, 2)"), expected.clone());
        prop_assert_eq!(stored(Float64Array::from(vec![text.parse::<f64>().unwrap()]), "Decimal(12, 2)"), expected.clone());
        prop_assert_eq!(stored(finer, "Decimal(12, 2)"), expected);
        prop_assert_eq!(parsed(&text, "Decimal(12, 1)").is_some(), cents % 10 == 0);
    }

    #[test]
    fn any_float_survives_being_printed(float in any::<f64>()) {
        prop_assert_eq!(parsed(&format!("{float:e}"), "Float64"), Some(float.to_le_bytes().to_vec()));
        prop_assert_eq!(parsed(&format!("{float:.16e}"), "Float64"), Some(float.to_le_bytes().to_vec()));
    }
}
