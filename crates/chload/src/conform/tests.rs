//! Conversions, value by value.
