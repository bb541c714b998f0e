//! Splits `CREATE TABLE` and `CREATE INDEX` into parts. SQLite keeps checks, collations and generated columns only
//! as this text, and has already found it well formed.

use std::ops::Range;

use super::{has_name, join, quote, same_name};

#[derive(Clone, Debug)]
struct Token<'a> {
    text: &'a str,
    span: Range<usize>,
    /// How many parentheses enclose it. A parenthesis does not enclose itself.
    depth: usize,
}

impl Token<'_> {
    fn is(&self, word: &str) -> bool {
        same_name(self.text, word)
    }

    fn unquoted(&self) -> String {
        let inner = || self.text.get(1..self.text.len() - 1).unwrap_or_default();
        match self.text.as_bytes()[0] {
            b'[' => inner().to_owned(),
            b'"' | b'\'' | b'`' => inner().replace(&self.text[..1].repeat(2), &self.text[..1]),
            _ => self.text.to_owned(),
        }
    }
}

fn tokens(sql: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let after = |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
    let (mut found, mut start, mut depth) = (Vec::new(), 0, 0usize);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let (end, counts) = match first {
            '-' if rest.starts_with("--") => (after(start, "\n"), false),
            '/' if rest.starts_with("/*") => (after(start + 2, "*/"), false),
            '[' => (after(start, "]"), true),
            '"' | '\'' | '`' => {
                let mut end = after(start + 1, &rest[..1]);
                while sql[end..].starts_with(first) {
                    end = after(end + 1, &rest[..1]);
                }
                (end, true)
            }
            _ if is_word(first) => (rest.find(|c| !is_word(c)).map_or(sql.len(), |at| start + at), true),
            _ => (start + 1, !first.is_ascii_whitespace()),
        };
        depth = depth.saturating_sub(usize::from(first == ')'));
        if counts {
            found.push(Token { text: &sql[start..end], span: start..end, depth });
        }
        depth += usize::from(first == '(');
        start = end;
    }
    found
}

fn text_of(sql: &str, tokens: &[Token<'_>]) -> String {
    tokens.first().zip(tokens.last()).map_or("", |(first, last)| &sql[first.span.start..last.span.end]).to_owned()
}

/// Whether a statement has these words in a row.
pub fn has_words(sql: &str, words: &[&str]) -> bool {
    tokens(sql).windows(words.len()).any(|run| run.iter().zip(words).all(|(token, word)| token.is(word)))
}

/// Whether a clause, index or trigger may name one of these columns.
pub fn mentions(sql: &str, columns: &[impl AsRef<str>]) -> bool {
    let tokens = tokens(sql);
    let is_statement = tokens.first().is_some_and(|first| first.is("CREATE"));
    let is_list =
        tokens.iter().any(|token| ["PRIMARY", "UNIQUE", "FOREIGN", "INDEX"].iter().any(|word| token.is(word)));
    let own = tokens.iter().take_while(|token| !token.is("REFERENCES")).enumerate();
    own.filter(|(index, token)| {
        let is_call = tokens.get(index + 1).is_some_and(|next| next.is("("));
        (token.depth > 0 || is_statement) && !is_call && (is_list || !token.text.starts_with('\''))
    })
    .any(|(_, token)| has_name(columns, &token.unquoted()))
}

/// Turns `table.column` into `column`, so that an expression survives a new name for its table.
pub fn unqualified(sql: &str, table: &str) -> String {
    let mut text = sql.to_owned();
    for pair in tokens(sql).windows(2).rev() {
        if pair[1].is(".") && same_name(&pair[0].unquoted(), table) {
            text.replace_range(pair[0].span.start..pair[1].span.end, "");
        }
    }
    text
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    PrimaryKey,
    Unique,
    NotNull,
    Default,
    Generated,
    ForeignKey,
    Other,
}

/// One constraint of a column or of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub kind: ClauseKind,
    pub text: String,
}

impl Clause {
    pub fn new(kind: ClauseKind, text: impl Into<String>) -> Self {
        Clause { kind, text: text.into() }
    }

    /// The unique constraint that a primary key implies.
    pub fn as_unique(&self) -> Clause {
        let tokens = tokens(&self.text);
        let list = tokens.iter().filter(|token| token.depth > 0 && !token.is("AUTOINCREMENT"));
        let list = join(list.map(|token| token.text.to_owned()), " ");
        Clause::new(ClauseKind::Unique, if list.is_empty() { "UNIQUE".to_owned() } else { format!("UNIQUE ({list})") })
    }

    /// The table that a foreign key refers to, the columns if it names them, and where its text says so.
    pub fn parent(&self) -> Option<(String, Vec<String>, Range<usize>)> {
        let tokens = tokens(&self.text);
        let (table, rest) = tokens[tokens.iter().position(|token| token.is("REFERENCES"))? + 1..].split_first()?;
        let list = match rest.first() {
            Some(open) if open.is("(") => &rest[..=rest.iter().position(|token| token.is(")"))?],
            _ => &[],
        };
        let columns = list.iter().filter(|token| token.depth > 0 && !token.is(",")).map(Token::unquoted).collect();
        Some((table.unquoted(), columns, table.span.start..list.last().unwrap_or(table).span.end))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnSql {
    pub name: String,
    pub declared: String,
    pub clauses: Vec<Clause>,
}

impl ColumnSql {
    pub fn render(&self) -> String {
        let parts = [quote(&self.name), self.declared.clone()].into_iter().filter(|part| !part.is_empty());
        join(parts.chain(self.clauses.iter().map(|clause| clause.text.clone())), " ")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableSql {
    pub columns: Vec<ColumnSql>,
    pub constraints: Vec<Clause>,
    pub without_rowid: bool,
    pub strict: bool,
}

impl TableSql {
    pub fn parse(sql: &str) -> Option<TableSql> {
        let tokens = tokens(sql);
        let open = tokens.iter().position(|token| token.is("("))?;
        let close = tokens.iter().position(|token| token.is(")") && token.depth == 0)?;
        let has_option = |word| tokens[close..].iter().any(|token| token.is(word));
        let mut table =
            TableSql { without_rowid: has_option("WITHOUT"), strict: has_option("STRICT"), ..TableSql::default() };
        for part in tokens.get(open + 1..close)?.split(|token| token.is(",") && token.depth == 1) {
            let (first, rest) = part.split_first()?;
            if ["CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"].iter().any(|word| first.is(word)) {
                table.constraints.extend(clauses(sql, part, true).1);
            } else {
                let (declared, clauses) = clauses(sql, rest, false);
                table.columns.push(ColumnSql { name: first.unquoted(), declared, clauses });
            }
        }
        Some(table)
    }

    pub fn render(&self, name: &str) -> String {
        let constraints = self.constraints.iter().map(|clause| clause.text.clone());
        let parts = join(self.columns.iter().map(ColumnSql::render).chain(constraints), ", ");
        let options = [(self.without_rowid, " WITHOUT ROWID"), (self.strict, " STRICT")];
        let options = join(options.iter().filter(|option| option.0).map(|option| option.1.to_owned()), ",");
        format!("CREATE TABLE {} ({parts}){options}", quote(name))
    }

    pub fn column(&self, name: &str) -> Option<&ColumnSql> {
        self.columns.iter().find(|column| same_name(&column.name, name))
    }

    /// The clauses of each column, and those of the table.
    pub fn clause_lists(&mut self) -> impl Iterator<Item = &mut Vec<Clause>> {
        self.columns.iter_mut().map(|column| &mut column.clauses).chain([&mut self.constraints])
    }

    pub fn has(&self, kind: ClauseKind) -> bool {
        self.columns.iter().flat_map(|column| &column.clauses).chain(&self.constraints).any(|each| each.kind == kind)
    }
}

/// The text before the first clause, and the clauses.
fn clauses(sql: &str, part: &[Token<'_>], of_table: bool) -> (String, Vec<Clause>) {
    let word = |index: usize| part.get(index).map(|token| token.text.to_ascii_uppercase()).unwrap_or_default();
    let mut starts: Vec<(usize, ClauseKind)> = Vec::new();
    for index in (0..part.len()).filter(|&index| part[index].depth == 1) {
        let kind = match (word(index.wrapping_sub(1)).as_str(), word(index).as_str(), word(index + 1).as_str()) {
            ("SET" | "NOT" | "DEFAULT" | "ALWAYS", _, _) => continue,
            (_, "PRIMARY", _) => ClauseKind::PrimaryKey,
            (_, "UNIQUE", _) => ClauseKind::Unique,
            (_, "NOT", "NULL") => ClauseKind::NotNull,
            (_, "DEFAULT", _) => ClauseKind::Default,
            (_, "GENERATED", "ALWAYS") | (_, "AS", _) => ClauseKind::Generated,
            (_, "FOREIGN", _) => ClauseKind::ForeignKey,
            (_, "REFERENCES", _) if !of_table => ClauseKind::ForeignKey,
            (_, "CONSTRAINT" | "CHECK" | "COLLATE" | "NULL", _) => ClauseKind::Other,
            _ => continue,
        };
        match starts.last_mut() {
            Some(named) if named.0 + 2 == index && word(named.0) == "CONSTRAINT" => named.1 = kind,
            _ => starts.push((index, kind)),
        }
    }
    let start = |nth: usize| starts.get(nth).map_or(part.len(), |start| start.0);
    let clause = |nth: usize| Clause::new(starts[nth].1, text_of(sql, &part[start(nth)..start(nth + 1)]));
    (text_of(sql, &part[..start(0)]), (0..starts.len()).map(clause).collect())
}

#[derive(Clone, Debug)]
pub struct IndexSql {
    pub name: String,
    pub unique: bool,
    /// The list of columns, and any `WHERE`.
    pub body: String,
}

impl IndexSql {
    pub fn parse(sql: &str) -> Option<IndexSql> {
        let tokens = tokens(sql);
        let open = tokens.iter().position(|token| token.is("("))?;
        let name = tokens.get(open.checked_sub(3)?)?.unquoted();
        Some(IndexSql { name, unique: tokens[1].is("UNIQUE"), body: text_of(sql, &tokens[open..]) })
    }

    pub fn render(&self, name: &str, table: &str) -> String {
        let unique = if self.unique { "UNIQUE " } else { "" };
        format!("CREATE {unique}INDEX {} ON {} {}", quote(name), quote(table), self.body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_splits_into_its_clauses_whatever_its_quotes_and_comments() {
        let sql = "CREATE TABLE 'a(' ( [b,] DECIMAL(10, 2) CONSTRAINT n NOT NULL DEFAULT NULL, -- c, (\n\
            \"d\"\"\" /* ) */ REFERENCES p(x) ON DELETE SET NULL ON UPDATE SET DEFAULT NOT DEFERRABLE UNIQUE,\
            地 TEXT GENERATED ALWAYS AS ('),') STORED, PRIMARY KEY (地) FOREIGN KEY ([b,]) REFERENCES q) WITHOUT ROWID";
        let table = TableSql::parse(sql).unwrap();
        let texts = |clauses: &[Clause]| join(clauses.iter().map(|clause| clause.text.clone()), "|");
        let columns: Vec<_> =
            table.columns.iter().map(|c| format!("{}|{}|{}", c.name, c.declared, texts(&c.clauses))).collect();
        assert_eq!(columns[0], "b,|DECIMAL(10, 2)|CONSTRAINT n NOT NULL|DEFAULT NULL");
        assert_eq!(columns[1], "d\"||REFERENCES p(x) ON DELETE SET NULL ON UPDATE SET DEFAULT NOT DEFERRABLE|UNIQUE");
        assert_eq!(columns[2], "地|TEXT|GENERATED ALWAYS AS ('),') STORED");
        assert_eq!(texts(&table.constraints), "PRIMARY KEY (地)|FOREIGN KEY ([b,]) REFERENCES q");
        assert!(table.without_rowid && !table.strict);
        assert_eq!(TableSql::parse(&table.render("other")), Some(table));
    }

    #[test]
    fn strings_and_functions_are_not_mistaken_for_columns() {
        assert!(mentions("CHECK (t.\"Length\" > 0)", &["length"]));
        assert!(!mentions("CHECK (length(a) > 0 AND b <> 'length')", &["length"]));
        assert!(!mentions("FOREIGN KEY (a) REFERENCES p(fid)", &["fid"]));
        assert_eq!(unqualified("CHECK (\"T\".a > t . b)", "t"), "CHECK (a >  b)");
    }
}
