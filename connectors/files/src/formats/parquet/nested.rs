//! Lists, structs and maps travel as JSON text. A map is a list of its entries, and bytes are hexadecimal.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StringArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use datumsync_connector::{Cells, ColumnType, Error, Result, Value};
use serde_json::Value as Json;

use super::scalar;

pub fn to_cells(array: ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_nested() {
        return scalar::to_cells(array);
    }
    let texts = to_json(&array)?.into_iter().map(|value| (!value.is_null()).then(|| value.to_string()));
    Ok(Arc::new(texts.collect::<StringArray>()))
}

fn to_json(array: &ArrayRef) -> Result<Vec<Json>> {
    let lists = |items: &ArrayRef, offsets: &[i32]| {
        let mut items = to_json(items)?;
        let list = |ends: &[i32]| items[ends[0] as usize..ends[1] as usize].iter_mut().map(Json::take).collect();
        Result::<Vec<Json>>::Ok(offsets.windows(2).map(list).collect())
    };
    let values = match array.data_type() {
        DataType::List(_) => lists(array.as_list::<i32>().values(), array.as_list::<i32>().offsets())?,
        DataType::Map(..) => lists(&(Arc::new(array.as_map().entries().clone()) as _), array.as_map().offsets())?,
        DataType::Struct(fields) => {
            let mut objects = vec![serde_json::Map::new(); array.len()];
            for (field, child) in fields.iter().zip(array.as_struct().columns()) {
                for (object, value) in objects.iter_mut().zip(to_json(child)?) {
                    object.insert(field.name().clone(), value);
                }
            }
            objects.into_iter().map(Json::Object).collect()
        }
        DataType::Boolean => array.as_boolean().iter().map(Json::from).collect(),
        _ => {
            let stored = scalar::to_cells(array.clone())?;
            let cells = Cells::new(&stored)?;
            (0..array.len()).map(|row| cells.get(row).to_json()).collect()
        }
    };
    Ok(values.into_iter().enumerate().map(|(row, value)| if array.is_null(row) { Json::Null } else { value }).collect())
}

/// Builds a column of any type. A value that the type cannot hold exactly is `refused`.
pub fn from_values(
    data_type: &DataType,
    kind: &ColumnType,
    values: &[Value],
    refused: &mut Vec<usize>,
) -> Result<ArrayRef> {
    if !data_type.is_nested() {
        return scalar::from_values(data_type, kind, values, refused);
    }
    let parse = |value: &Value| match value {
        Value::Text(text) => serde_json::from_slice(text).unwrap_or_else(|_| value.to_json()),
        other => other.to_json(),
    };
    let documents: Vec<Json> = values.iter().map(parse).collect();
    from_json(data_type, &documents.iter().collect::<Vec<_>>(), refused)
}

fn from_json(data_type: &DataType, values: &[&Json], refused: &mut Vec<usize>) -> Result<ArrayRef> {
    let mut nulls_unless = |fits: &dyn Fn(&Json) -> bool| {
        refused.extend((0..values.len()).filter(|&row| !fits(values[row]) && !values[row].is_null()));
        Some(values.iter().map(|value| fits(value)).collect::<NullBuffer>())
    };
    let array: Result<ArrayRef, _> = match data_type {
        DataType::Struct(fields) => {
            let is_known = |name: &String| fields.find(name).is_some();
            let nulls = nulls_unless(&|value| value.as_object().is_some_and(|object| object.keys().all(is_known)));
            let children = fields.iter().map(|field| {
                let members: Vec<&Json> = values.iter().map(|value| &value[field.name()]).collect();
                from_json(field.data_type(), &members, refused)
            });
            StructArray::try_new(fields.clone(), children.collect::<Result<_>>()?, nulls)
                .map(|array| Arc::new(array) as _)
        }
        DataType::List(field) | DataType::Map(field, _) => {
            let nulls = nulls_unless(&Json::is_array);
            let lists = || values.iter().map(|value| value.as_array().map_or(&[][..], Vec::as_slice));
            let offsets = OffsetBuffer::<i32>::from_lengths(lists().map(<[Json]>::len));
            let mut refused_items = Vec::new();
            let items = from_json(field.data_type(), &lists().flatten().collect::<Vec<_>>(), &mut refused_items)?;
            refused
                .extend(refused_items.iter().map(|&item| offsets.partition_point(|&start| start as usize <= item) - 1));
            match (data_type, items.as_struct_opt()) {
                (DataType::Map(_, is_sorted), Some(entries)) => {
                    MapArray::try_new(field.clone(), offsets, entries.clone(), nulls, *is_sorted)
                        .map(|array| Arc::new(array) as _)
                }
                _ => ListArray::try_new(field.clone(), offsets, items, nulls).map(|array| Arc::new(array) as _),
            }
        }
        _ => return leaves(data_type, values, refused),
    };
    array.map_err(|_| Error::data(format!("a value lacks a part that its type {data_type} requires")))
}

fn leaves(data_type: &DataType, values: &[&Json], refused: &mut Vec<usize>) -> Result<ArrayRef> {
    let is_binary = scalar::kind_of(data_type) == Some(ColumnType::Binary);
    let bytes = |value: &&Json| match value {
        Json::String(text) if is_binary => hex::decode(text).unwrap_or_else(|_| text.clone().into_bytes()),
        Json::String(text) => text.clone().into_bytes(),
        Json::Array(_) | Json::Object(_) => value.to_string().into_bytes(),
        _ => Vec::new(),
    };
    let bytes: Vec<Vec<u8>> = values.iter().map(bytes).collect();
    let cells = values.iter().zip(&bytes).map(|(value, bytes)| match value {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Int((*flag).into()),
        Json::Number(number) => {
            number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Real)).unwrap_or(Value::Null)
        }
        _ => Value::Text(bytes),
    });
    scalar::from_values(data_type, &ColumnType::Any, &cells.collect::<Vec<_>>(), refused)
}
