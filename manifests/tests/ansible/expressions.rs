//! Generates seeded random expressions over the corpus's variables.

use rand_mt::Mt;

/// A grammar. Each rule has its letter, its endings, and its forms, in which `<X>` is another rule.
/// The rules are for numbers, text, booleans, lists, maps, and a value of any type.
const RULES: [(char, &str, &str); 6] = [
    (
        'N',
        "0 ; 1 ; 2 ; 3 ; 7 ; -1 ; -4 ; 255 ; 1024 ; 0.5 ; 2.5 ; -1.25 ; 1e3 ; 0.1 ; port ; ratio ; \
         db.pool ; true",
        "(<N> + <N>) ; (<N> - <N>) ; (<N> * <N>) ; (<N> / <N>) ; (<N> // <N>) ; (<N> % <N>) ; \
         (<N> ** 2) ; <N> + <N> * <N> ; <N> - <N> - <N> ; (-<N>) ; (<A> | int) ; (<A> | float) ; \
         (<N> | abs) ; (<N> | round) ; (<N> | round(1)) ; (<N> | round(0, 'ceil')) ; \
         (<N> | round(1, 'floor')) ; (<L> | length) ; (<T> | length) ; <T>.find(<T>) ; \
         <T>.count(<T>) ; ([<N>, <N>] | max) ; ([<N>, <N>] | min) ; ([<N>, <N>] | sum) ; \
         (<T> | wordcount) ; (<N> if <B> else <N>) ; (100 | random(seed=<T>))",
    ),
    (
        'T',
        "'' ; 'a' ; 'Ab cD' ; ' x ' ; '12' ; '1.5' ; 'no' ; 'True' ; 'é日' ; \"it's\" ; 'a,b,,c' ; \
         'a\\nb\\n' ; '<&>' ; '/a/b.c' ; '0x1f' ; 'a: b' ; '-' ; name ; path ; empty ; lines ; db.host",
        "(<A> ~ <A>) ; (<T> + <T>) ; (<T> * 2) ; <T>[1:] ; <T>[::-1] ; <T>[-2:5] ; (<A> | upper) ; \
         (<A> | lower) ; (<A> | title) ; (<A> | capitalize) ; (<A> | trim) ; (<A> | string) ; \
         (<A> | quote) ; (<A> | to_json) ; (<A> | to_nice_json) ; (<A> | to_yaml) ; \
         (<A> | to_nice_yaml) ; (<A> | tojson) ; (<T> | b64encode) ; (<A> | hash('md5')) ; \
         (<A> | urlencode) ; (<T> | replace(<T>, <T>)) ; (<T> | indent(2, <B>)) ; (<T> | comment) ; \
         (<T> | basename) ; (<T> | dirname) ; (<A> | center(9)) ; (<T> | truncate(4, <B>, '.', 0)) ; \
         (<L> | join(<T>)) ; ('%s|%5s' % (<A>, <A>)) ; ('%05.1f %d' % (<N>, <N>)) ; \
         '{} {:>6}'.format(<A>, <T>) ; ('%r' | format(<N>)) ; <T>.strip(<T>) ; <T>.title() ; \
         <T>.zfill(5) ; <T>.ljust(4, '.') ; (<A> | regex_replace('(\\\\w)(\\\\w)?', '\\\\2-\\\\1')) ; \
         (<A> | regex_replace('^|\\\\s*$', '#')) ; (<A> | regex_escape) ; (<N> | human_readable) ; \
         ((<T> | e) ~ '') ; (<T> if <B>)",
    ),
    (
        'B',
        "true ; false ; enabled ; disabled",
        "(<A> == <A>) ; (<A> != <A>) ; (<N> < <N>) ; (<N> <= <N> <= <N>) ; (<T> > <T>) ; \
         (<A> >= <A>) ; (<A> in <L>) ; (<T> in <T>) ; (<A> not in <M>) ; (not <A>) ; \
         <B> and <B> or not <B> ; (<A> | bool) ; (<A> is defined) ; (<A> is none) ; (<A> is string) ; \
         (<A> is number) ; (<A> is integer) ; (<A> is iterable) ; (<A> is sequence) ; \
         (<A> is mapping) ; (<A> is truthy) ; (<A> is falsy(convert_bool=true)) ; (<N> is even) ; \
         (<A> is match('[a1]')) ; (<T> is search('b$')) ; (<T> is version(<T>, '>=')) ; \
         ([<N>, <T>] is subset([<T>, <N>, <N>])) ; (<L> is contains(<A>)) ; (<L> is any) ; (<A> is lower) ; \
         <T>.startswith(<T>) ; <T>.isdigit()",
    ),
    (
        'L',
        "[] ; [1, 2, 3] ; ['b', 'A', 'a'] ; [2, 2.0, true] ; [[1], [2, [3]]] ; (1, 'a') ; names ; \
         numbers ; people ; range(3)",
        "[<A>, <A>] ; [<T>, <T>, <T>] ; [<N>, <N>, <N>] ; (<L> + <L>) ; (<L> * 2) ; <L>[1:] ; \
         <L>[::-1] ; (<A> | list) ; (<L> | sort) ; (<L> | sort(reverse=<B>)) ; (<L> | unique) ; \
         (<L> | reverse) ; (<L> | flatten) ; (<L> | list | union(<L> | list)) ; (<L> | intersect(<L>)) ; \
         (<L> | difference(<L>)) ; (<L> | list | symmetric_difference(<L> | list)) ; (<L> | zip(<L>)) ; \
         (<L> | product(<L>)) ; (<L> | batch(2)) ; (<L> | slice(2)) ; (<L> | select) ; \
         (<L> | reject('eq', <A>)) ; (<L> | map('string')) ; (<L> | map('int')) ; \
         (<L> | map(attribute='name', default=<A>)) ; (<L> | selectattr('uid', 'defined')) ; \
         <T>.split() ; <T>.split(<T>) ; <T>.splitlines() ; (<T> | splitext) ; <M>.keys() ; \
         <M>.items() ; <M>.values() ; (<M> | dictsort) ; (<M> | dict2items) ; \
         (<A> | regex_findall('\\\\w*')) ; (<L> | shuffle(seed='s'))",
    ),
    (
        'M',
        "{} ; {'b': 1, 'a': 2} ; {1: 'x'} ; db ; codes",
        "{<T>: <A>, <T>: <A> } ; {<N>: <A> } ; dict(a=<A>) ; (<M> | combine(<M>)) ; \
         (<M> | combine(<M>, recursive=true, list_merge='append')) ; dict(<L> | zip(<L>)) ; \
         (<M> | dict2items | items2dict) ; (<M> | to_json | from_json)",
    ),
    (
        'A',
        "<N> ; <T> ; <B> ; <L> ; <M> ; none",
        "<N> ; <T> ; <B> ; <L> ; <M> ; <N> ; <T> ; <B> ; <L> ; <M> ; (<A> or <A>) ; (<A> and <A>) ; \
         (<A> | default(<A>, <B>)) ; (missing.part | default(<A>)) ; (<A> | ternary(<A>, <A>)) ; \
         (<L> | first) ; (<L> | last) ; (<L> | max) ; <L>[<N>] ; <M>.get(<A>) ; <M>.get('a', <A>) ; \
         (<A> + <A>) ; (<A> * <A>) ; (<T> | from_yaml) ; (<T> | regex_search('[a-c]+'))",
    ),
];

pub(crate) fn generate(seed: u32, count: usize) -> Vec<String> {
    let mut random = Mt::new(seed);
    (0..count)
        .map(|number| format!("{{{{ {} }}}}", expand('A', 2 + number % 4, &mut random)))
        .collect()
}

fn expand(letter: char, depth: usize, random: &mut Mt) -> String {
    let (_, endings, forms) = RULES.iter().find(|rule| rule.0 == letter).unwrap();
    let ends_here = depth == 0 || (letter != 'A' && random.next_u32().is_multiple_of(5));
    let choices = Vec::from_iter((if ends_here { endings } else { forms }).split(" ; "));
    let (mut rest, mut text) = (choices[random.next_u32() as usize % choices.len()], String::new());
    while let Some(c) = rest.chars().next() {
        if let [b'<', inner @ b'A'..=b'Z', b'>', ..] = rest.as_bytes() {
            text += &expand(char::from(*inner), depth.saturating_sub(1), random);
            rest = &rest[3..];
        } else {
            text.push(c);
            rest = &rest[c.len_utf8()..];
        }
    }
    text
}
